package message

import (
	"sync"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
)

// Interceptors runs Producer.Interceptors on one message at a time, as sarama does.
type Interceptors struct {
	chain []sarama.ProducerInterceptor
	log   logging.Logger
	mu    sync.Mutex // held across the chain
}

// NewInterceptors returns nil for an empty chain.
func NewInterceptors(chain []sarama.ProducerInterceptor, log logging.Logger) *Interceptors {
	if len(chain) == 0 {
		return nil
	}
	return &Interceptors{chain: chain, log: log}
}

// Run may change anything about msg. An interceptor that panics is logged and skipped.
func (i *Interceptors) Run(msg *sarama.ProducerMessage) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, interceptor := range i.chain {
		i.runOne(interceptor, msg)
	}
}

func (i *Interceptors) runOne(interceptor sarama.ProducerInterceptor, msg *sarama.ProducerMessage) {
	defer func() {
		if r := recover(); r != nil {
			i.log.AsSarama().Printf("the interceptor %T panicked: %v", interceptor, r)
		}
	}()
	interceptor.OnSend(msg)
}
