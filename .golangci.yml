version: "2"
run:
  build-tags: [servers]
  timeout: 15m
linters:
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - misspell
    - nilnesserr
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    errcheck:
      # These keep their first error, and Flush returns it.
      exclude-functions:
        - (*bufio.Writer).WriteString
        - (*bufio.Writer).WriteByte
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
