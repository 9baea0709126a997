- id: dataflow-check
  name: dataflow check
  description: Prove a bound for each agent loop, or show the path that escapes it.
  entry: dataflow check --force-exclude
  language: python
  types_or: [python, jupyter]
  # One process sees all the files together, and shares out the work itself.
  require_serial: true
