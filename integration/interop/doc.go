// Package interop tests the producer against all that a deployment can put
// between it and the log: TLS, SASL, proxies, codecs and protocol versions.
//
//	go -C integration test ./interop              # what the embedded broker can do
//	go -C integration test ./interop -kafka=real  # all, on one Apache Kafka node
//
// The real run needs Java and Maven. Without MIT Kerberos the GSSAPI cases skip,
// or fail if the variable CI is set.
package interop
