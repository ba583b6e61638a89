// A user's program: it sends its third argument to a broker and topic.
package main

import (
	"log"
	"os"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe"
)

func main() {
	cfg := sarama.NewConfig()
	cfg.Producer.Return.Successes = true
	producer, err := saramapipe.Config{Enable: true}.NewSyncProducer(os.Args[1:2], cfg)
	if err != nil {
		log.Fatal(err)
	}
	if _, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: os.Args[2], Value: sarama.StringEncoder(os.Args[3])}); err != nil {
		log.Fatal(err)
	}
	if err := producer.Close(); err != nil {
		log.Fatal(err)
	}
}
