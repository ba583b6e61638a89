module github.com/saramapipe/saramapipe/bench/workers/librdkafka

go 1.26.0

require (
	github.com/confluentinc/confluent-kafka-go/v2 v2.14.1
	github.com/saramapipe/saramapipe v0.0.0
	github.com/saramapipe/saramapipe/bench v0.0.0
)

require golang.org/x/sys v0.50.0 // indirect

replace (
	github.com/saramapipe/saramapipe => ../../../
	github.com/saramapipe/saramapipe/bench => ../../
)
