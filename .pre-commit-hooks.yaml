- id: ndscript
  name: ndscript
  description: Check the types and shapes of what is decorated with @torch.jit.script or @ndscript.script.
  entry: ndscript check --decorated-only
  language: python
  types: [python]
  require_serial: true

- id: ndscript-scripts
  name: ndscript (whole scripts)
  description: Check the types and shapes of files that are scripts throughout. Choose them with `files`.
  entry: ndscript check
  language: python
  types: [python]
  require_serial: true

- id: ndscript-eager
  name: ndscript (ordinary PyTorch code)
  description: Report what is certain to fail under PyTorch.
  entry: ndscript check --eager
  language: python
  types: [python]
  require_serial: true
