version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errorlint:
      # System calls return bare errnos, and comparing them is the idiom.
      comparison: false
  exclusions:
    generated: strict
    presets:
      - std-error-handling
    rules:
      # Field types of system structures differ between architectures.
      - linters: [unconvert]
        source: '\.(Nlink|Blksize|Rdev|Dev)\b'
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
