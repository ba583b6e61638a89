package saramapipe

import "github.com/IBM/sarama"

// Both loggers are read at the time of use, as sarama reads them.

func logf(format string, args ...any) { sarama.Logger.Printf("saramapipe: "+format+"\n", args...) }

func debugf(format string, args ...any) {
	sarama.DebugLogger.Printf("saramapipe: "+format+"\n", args...)
}
