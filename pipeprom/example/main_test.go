package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

func TestAScrapeShowsTheProducersStats(t *testing.T) {
	broker, conf := mocks.NewBroker(), sarama.NewConfig()
	defer broker.Close()
	broker.SetPartitions("logs", 1)
	broker.Configure(conf)
	producer, err := saramapipe.Config{}.NewProducer([]string{broker.Addr()}, conf)
	require.NoError(t, err)
	defer func() { assert.NoError(t, producer.Shutdown(t.Context())) }()
	handler := metricsHandler(producer)

	require.NoError(t, ship(t.Context(), producer, "logs", strings.NewReader("one\ntwo\n")))
	require.NoError(t, producer.Flush(t.Context()))
	assert.Len(t, broker.Messages("logs", 0), 2)

	scrape := httptest.NewRecorder()
	handler.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range []string{
		"saramapipe_buffered_messages 0", `saramapipe_connections{broker="1"} 1`, `saramapipe_limit{broker="1",limit="none"} 1`,
	} {
		assert.Contains(t, scrape.Body.String(), line+"\n")
	}
}
