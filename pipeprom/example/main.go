// Command example produces the lines of its standard input, and serves the
// producer's Stats to Prometheus meanwhile.
//
//	tail -f app.log | go run . -brokers localhost:9092 -topic logs
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"net/http"
	"os"
	"strings"

	"github.com/IBM/sarama"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/pipeprom"
)

func main() {
	brokers := flag.String("brokers", "localhost:9092", "comma-separated addresses")
	topic := flag.String("topic", "logs", "where the lines go")
	listen := flag.String("listen", "localhost:2112", "where to serve /metrics")
	flag.Parse()

	producer, err := saramapipe.Config{}.NewProducer(strings.Split(*brokers, ","), sarama.NewConfig())
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/metrics", metricsHandler(producer))
	go func() { log.Fatal(http.ListenAndServe(*listen, nil)) }()

	ctx := context.Background()
	if err := errors.Join(ship(ctx, producer, *topic, os.Stdin), producer.Shutdown(ctx)); err != nil {
		log.Fatal(err)
	}
}

// metricsHandler also takes an AsyncProducer or SyncProducer that is Pipelined.
func metricsHandler(producer saramapipe.Pipelined) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(pipeprom.NewCollector(producer))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func ship(ctx context.Context, producer *saramapipe.Producer, topic string, input io.Reader) error {
	logFailure := func(_ *sarama.ProducerMessage, err error) {
		if err != nil {
			log.Print(err)
		}
	}
	lines := bufio.NewScanner(input)
	for lines.Scan() {
		msg := &sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(lines.Text())}
		if err := producer.Produce(ctx, msg, logFailure); err != nil {
			return err
		}
	}
	return lines.Err()
}
