"""What the lessons show: source views, layouts, pictures, plots, exercises and slides."""
