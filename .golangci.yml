version: "2"

run:
  build-tags: [realkafka]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - testifylint
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        engine-does-no-io:
          list-mode: strict
          files: ["**/internal/engine/*.go", "!$test"]
          allow:
            - cmp
            - errors
            - fmt
            - math
            - slices
            - time
            - github.com/saramapipe/saramapipe/internal/errcode
            - github.com/saramapipe/saramapipe/internal/flow
            - github.com/saramapipe/saramapipe/internal/ordering
        rules-do-no-io:
          list-mode: strict
          files: ["**/internal/ordering/*.go", "**/internal/flow/*.go", "**/internal/errcode/*.go", "!$test"]
          allow: [cmp, fmt, math, slices, time]
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
    thelper:
      test:
        begin: false # It takes the body of each subtest for a helper.
    testifylint:
      disable: [require-error]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
