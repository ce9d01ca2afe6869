- id: kernelopt-check
  name: kernelopt check
  description: Finds mistakes in Triton and Helion kernels, and runs none of them.
  entry: kernelopt check
  language: python
  types: [python]
  require_serial: true
