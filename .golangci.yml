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
            - github.com/saramapipe/saramapipe/internal/protocol/errcode
            - github.com/saramapipe/saramapipe/internal/engine/flow
            - github.com/saramapipe/saramapipe/internal/engine/ordering
            - github.com/saramapipe/saramapipe/internal/syncx/mono
        rules-do-no-io:
          list-mode: strict
          files: ["**/internal/engine/ordering/*.go", "**/internal/engine/flow/*.go", "!$test"]
          allow: [cmp, fmt, math, slices, time, github.com/saramapipe/saramapipe/internal/syncx/mono]
        txn-does-no-io:
          list-mode: strict
          files: ["**/internal/txn/*.go", "**/internal/protocol/errcode/*.go", "!$test"]
          allow:
            - cmp
            - errors
            - slices
            - time
            - github.com/IBM/sarama
            - github.com/saramapipe/saramapipe/internal/protocol/errcode
            - github.com/saramapipe/saramapipe/internal/syncx/mono
        # The layers of docs/contributing/architecture.md, from the bottom up. None may import the root.
        helpers:
          list-mode: strict
          files:
            - "**/internal/producer/buffer/*.go"
            - "**/internal/telemetry/logging/*.go"
            - "**/internal/syncx/mono/*.go"
            - "**/internal/syncx/panics/*.go"
            - "**/internal/syncx/retry/*.go"
            - "**/internal/dial/socket/*.go"
            - "**/internal/syncx/*.go"
            - "!$test"
          allow:
            - $gostd
            - github.com/IBM/sarama
            - github.com/eapache/go-resiliency/retrier
            - github.com/saramapipe/saramapipe/internal/syncx/panics
            - github.com/saramapipe/saramapipe/internal/syncx
        message:
          list-mode: strict
          files: ["**/internal/producer/message/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/IBM/sarama
            - github.com/saramapipe/saramapipe/internal/producer/buffer
            - github.com/saramapipe/saramapipe/internal/engine
            - github.com/saramapipe/saramapipe/internal/telemetry/logging
            - github.com/saramapipe/saramapipe/internal/syncx/panics
        protocol:
          list-mode: strict
          files: ["**/internal/protocol/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/IBM/sarama
            - github.com/twmb/franz-go/pkg/kmsg
            - github.com/saramapipe/saramapipe/internal/engine
            - github.com/saramapipe/saramapipe/internal/protocol/errcode
            - github.com/saramapipe/saramapipe/internal/producer/message
            - github.com/saramapipe/saramapipe/internal/protocol/recordbatch
        # These do not import each other: the root joins them.
        parts:
          list-mode: strict
          files:
            - "**/internal/cluster/*.go"
            - "**/internal/dial/handshake/*.go"
            - "**/internal/telemetry/metrics/*.go"
            - "**/internal/producer/partitioner/*.go"
            - "**/internal/producer/advice/*.go"
            - "**/internal/cluster/saramaclient/*.go"
            - "**/internal/cluster/topics/*.go"
            - "!$test"
          allow:
            - $gostd
            - github.com/IBM/sarama
            - github.com/eapache/go-resiliency
            - github.com/rcrowley/go-metrics
            - github.com/twmb/franz-go/pkg/kmsg
            - github.com/saramapipe/saramapipe/internal/cluster/saramaclient
            - github.com/saramapipe/saramapipe/internal/cluster/topics
            - github.com/saramapipe/saramapipe/internal/engine
            - github.com/saramapipe/saramapipe/internal/protocol/errcode
            - github.com/saramapipe/saramapipe/internal/telemetry/logging
            - github.com/saramapipe/saramapipe/internal/producer/message
            - github.com/saramapipe/saramapipe/internal/syncx/panics
            - github.com/saramapipe/saramapipe/internal/protocol
            - github.com/saramapipe/saramapipe/internal/syncx/retry
            - github.com/saramapipe/saramapipe/internal/dial/socket
            - github.com/saramapipe/saramapipe/internal/syncx
        coordinator:
          list-mode: strict
          files: ["**/internal/txn/coordinator/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/IBM/sarama
            - github.com/twmb/franz-go/pkg/kmsg
            - github.com/saramapipe/saramapipe/internal/cluster
            - github.com/saramapipe/saramapipe/internal/engine
            - github.com/saramapipe/saramapipe/internal/protocol
            - github.com/saramapipe/saramapipe/internal/syncx
            - github.com/saramapipe/saramapipe/internal/syncx/retry
            - github.com/saramapipe/saramapipe/internal/txn
        # The connection shares the root with the API, but knows nothing of a producer.
        connection:
          list-mode: lax
          files:
            - "${base-path}/broker_async.go"
            - "${base-path}/correlation.go"
            - "${base-path}/inflight_queue.go"
            - "${base-path}/pipeline.go"
            - "${base-path}/timeout.go"
            - "${base-path}/upload.go"
          deny:
            - pkg: github.com/saramapipe/saramapipe/internal/engine
            - pkg: github.com/saramapipe/saramapipe/internal/producer
            - pkg: github.com/saramapipe/saramapipe/internal/txn
        library:
          list-mode: lax
          files: ["${base-path}/*.go", "**/internal/producer/*.go", "**/internal/protocol/recordbatch/*.go", "!$test"]
          deny:
            - pkg: github.com/saramapipe/saramapipe/internal/testkit
              desc: The library does not use the tools that test it.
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
