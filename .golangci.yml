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
          files: ["**/internal/ordering/*.go", "**/internal/flow/*.go", "!$test"]
          allow: [cmp, fmt, math, slices, time]
        txn-does-no-io:
          list-mode: strict
          files: ["**/internal/txn/*.go", "**/internal/errcode/*.go", "!$test"]
          allow:
            - cmp
            - errors
            - slices
            - time
            - github.com/IBM/sarama
            - github.com/saramapipe/saramapipe/internal/errcode
        # The layers of docs/architecture.md, from the bottom up. None may import the root.
        helpers:
          list-mode: strict
          files:
            - "**/internal/buffer/*.go"
            - "**/internal/logging/*.go"
            - "**/internal/panics/*.go"
            - "**/internal/retry/*.go"
            - "**/internal/socket/*.go"
            - "**/internal/syncx/*.go"
            - "!$test"
          allow:
            - $gostd
            - github.com/IBM/sarama
            - github.com/saramapipe/saramapipe/internal/panics
            - github.com/saramapipe/saramapipe/internal/syncx
        message:
          list-mode: strict
          files: ["**/internal/message/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/IBM/sarama
            - github.com/saramapipe/saramapipe/internal/buffer
            - github.com/saramapipe/saramapipe/internal/engine
            - github.com/saramapipe/saramapipe/internal/logging
            - github.com/saramapipe/saramapipe/internal/panics
        protocol:
          list-mode: strict
          files: ["**/internal/protocol/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/IBM/sarama
            - github.com/twmb/franz-go/pkg/kmsg
            - github.com/saramapipe/saramapipe/internal/engine
            - github.com/saramapipe/saramapipe/internal/errcode
            - github.com/saramapipe/saramapipe/internal/message
            - github.com/saramapipe/saramapipe/internal/recordbatch
        # These do not import each other: the root joins them.
        parts:
          list-mode: strict
          files:
            - "**/internal/cluster/*.go"
            - "**/internal/handshake/*.go"
            - "**/internal/metrics/*.go"
            - "**/internal/partitioner/*.go"
            - "**/internal/saramaclient/*.go"
            - "!$test"
          allow:
            - $gostd
            - github.com/IBM/sarama
            - github.com/eapache/go-resiliency
            - github.com/rcrowley/go-metrics
            - github.com/twmb/franz-go/pkg/kmsg
            - github.com/saramapipe/saramapipe/internal/engine
            - github.com/saramapipe/saramapipe/internal/errcode
            - github.com/saramapipe/saramapipe/internal/logging
            - github.com/saramapipe/saramapipe/internal/message
            - github.com/saramapipe/saramapipe/internal/panics
            - github.com/saramapipe/saramapipe/internal/protocol
            - github.com/saramapipe/saramapipe/internal/retry
            - github.com/saramapipe/saramapipe/internal/socket
            - github.com/saramapipe/saramapipe/internal/syncx
        coordinator:
          list-mode: strict
          files: ["**/internal/coordinator/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/IBM/sarama
            - github.com/twmb/franz-go/pkg/kmsg
            - github.com/saramapipe/saramapipe/internal/cluster
            - github.com/saramapipe/saramapipe/internal/engine
            - github.com/saramapipe/saramapipe/internal/protocol
            - github.com/saramapipe/saramapipe/internal/retry
            - github.com/saramapipe/saramapipe/internal/txn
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
