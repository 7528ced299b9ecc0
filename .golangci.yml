version: "2"
run:
  timeout: 30m
  build-tags: [e2e, chart]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, durationcheck, errorlint, forbidigo, misspell, nolintlint, unconvert, usestdlibvars, wastedassign]
  settings:
    forbidigo:
      forbid:
        - pattern: ^(panic|os\.Exit|(k?log)\.(Fatal|Exit).*)$
          msg: library code returns errors
  exclusions:
    generated: lax
    rules:
      - path: (^|/)(cmd|test)/|_test\.go$
        linters: [forbidigo]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
