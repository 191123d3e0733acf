# The course on a GPU, with nothing to compile. From this folder:
#   conda env create -f environment.yml && conda activate gemmlab && gemmlab lab
name: gemmlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pycuda
  - cuda-version=12.9
  - cuda-nvrtc
  - cuda-nvcc # with a host compiler; only PyCUDA's own SourceModule, in lesson 01, calls it
  - libcublas # the baseline in the plots
  - pip
  - pip:
      - nvmath-python>=1.1 # calls libcublas
      - -e .[lab,test]
