"""Matrix instructions: mma, WMMA, wgmma and the loads and stores that feed them."""
