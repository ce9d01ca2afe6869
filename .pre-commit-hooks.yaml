- id: kernelopt
  name: kernelopt check
  description: Finds mistakes in Triton and Helion kernels. Needs no GPU, torch or Triton.
  entry: kernelopt check
  language: python
  types: [python]
  require_serial: true
