// Command saramapipe compares sarama's producer with saramapipe's.
//
//	saramapipe demo
//	saramapipe compare --config client.properties --topic scratch --sample events.jsonl
//
// demo uses a built-in broker, and compare uses your cluster. Each lists its flags with --help.
// docs/cli.md is the introduction, and this is the reference for compare.
//
// # The load
//
// Records fall due at --rate, for --warm-up and then --duration. Latency runs from that moment, so a
// producer that blocks is charged for the wait. In a transaction it runs to the commit.
//
// --sample has one value on each line, and is sent over and over. It may hold 64 MiB, a million
// records, and 900,000 bytes in a record. Convert a JSON array or indented JSON with jq -c. A
// short sample repeats within a batch and then compresses too well; the report says so. Without a sample,
// values are --size random bytes, or JSON events if there is a codec.
//
// --key-field takes each key from a field of the sample, such as user.id, where null gives no
// key. --keys draws each key at random instead.
//
// --send, --callers and --batch say how records are sent. With several callers, --verify does
// not check order. It adds a header of 15 bytes to each record. Transactions use
// --transactional-id or a random ID, and never the file's, whose producer would be fenced.
//
// --kafka-version is the Version of the sarama.Config, from 2.3.0 up. The sarama that is measured
// is the one that the command was built with, and the report names it.
//
// # What is tried
//
// sarama is tried, and saramapipe with each of --prefer. sarama and the first preference are also
// tried with the sticky partitioner, if records have no key and the topic has several partitions,
// unless you pass --sticky=false. If there is a linger, those two are also tried without it.
// --max-in-flight, --connections, --max-buffered-bytes, --max-request-rate and --early-uploads set
// the fields of those names.
//
// The producers take turns, in order and in reverse order, so that a drift in the cluster's speed
// favours none. Each has 4 to 16 runs. Ctrl-C prints what was measured, and a second one ends at once.
//
// Cost is read from the connections. Bytes sent are those of Produce requests, without TLS and
// TCP. Bytes stored are those of their batches, which is what a replica stores unless the topic
// has a compression.type of its own.
//
// # The verdict
//
// The table gives 95% intervals, from resampling the runs and fifths of each run. One column is
// faster than another if the gap between their intervals is more than a margin:
//
//	p50        10%, and at least 1 ms  needs 20 records
//	p99        50%, and at least 5 ms  needs 1,000 records
//	records/s  10%                     needs 20 records
//
// The verdict is about the first preference. It is "no gain" if neither it nor sarama is faster,
// and the intervals of p50 and the rate leave no room for twice the margin.
//
// The recommendation follows one rule:
//
//  1. Keep the columns that are faster than sarama, slower in no figure, within --max-stored,
//     and not throttled unless sarama was. If there are none, stay with sarama.
//  2. Find the one with the lowest p50, and drop those that it is faster than.
//  3. Keep those within 10% of the fewest stored bytes that are left.
//  4. Take a column of sarama's if one is left, or else the leftmost.
//
// With --json, "verdict" has the verdict and "go" in "recommendation" has the Go code. "producers"
// has sarama and the first preference, and "alternatives" has the others. "read_access" is allowed,
// denied or unknown.
//
// # The file of settings
//
// --config takes a file for Java's client or for librdkafka. Flags override it.
//
//	bootstrap.servers, metadata.broker.list  --brokers
//	acks, request.required.acks              --acks; all by default, or 1
//	compression.type, compression.codec      --compression
//	linger.ms, queue.buffering.max.ms        --linger-ms
//	enable.idempotence                       off by default
//	client.id
//
// Two names for one setting must agree. The report names each key that it does not use. A key
// that bears on security is never just ignored: it is used, or the command refuses it by name.
//
// The file is UTF-8, unless a byte-order mark says UTF-16. A backslash is an escape, as in Java.
// It stands for itself in the keys that only librdkafka has: sasl.username, sasl.password,
// ssl.ca.location, ssl.certificate.location and ssl.key.location.
//
// # TLS
//
//   - --tls or security.protocol turns it on. An SSL:// or SASL_SSL:// address is refused without it.
//   - --tls-ca is a file or directory of authorities. So are ssl.truststore.location and
//     ssl.ca.location. The inline keys are ssl.truststore.certificates and ssl.ca.pem.
//   - --tls-cert is the client's certificate, with or without its key. So are ssl.keystore.location
//     and ssl.certificate.location. The inline keys are ssl.keystore.certificate.chain and ssl.certificate.pem.
//   - --tls-key or ssl.key.location is its key. The inline keys are ssl.keystore.key and ssl.key.pem.
//   - ssl.truststore.password, ssl.keystore.password and ssl.key.password open the stores and an
//     encrypted PKCS8 key. A store is PEM, JKS or PKCS12, and a certificate may also be DER.
//   - ssl.protocol and ssl.enabled.protocols choose TLS 1.2, 1.3 or both.
//   - An ssl.endpoint.identification.algorithm that is empty or none skips the check of the host
//     name. A certificate that has its host only in the CN needs that. The chain is always checked.
//
// Convert a PKCS12 store to PEM with openssl pkcs12 if it has several keys, if its key has
// another password than the store, or if it is a trust store that OpenSSL made.
//
// # SASL
//
//   - --sasl-mechanism, sasl.mechanism or sasl.mechanisms is PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or
//     OAUTHBEARER. GSSAPI is not supported.
//   - --sasl-username, sasl.jaas.config or sasl.username gives the login.
//   - SARAMAPIPE_PASSWORD in the environment, or else sasl.jaas.config or sasl.password, gives the password.
//   - --token-command is a shell command that prints an OAUTHBEARER token within 30 seconds.
//   - --token-file, or a file: URL in sasl.oauthbearer.token.endpoint.url, is a file that holds
//     one. HTTP is not supported.
//   - sasl.oauthbearer.extensions, or the extension_ options of sasl.jaas.config, give its extensions.
//
// A token is fetched before each run, and for any login that finds it a minute old. A token flag
// replaces the rest of the file's login. So for Amazon MSK with IAM, keep the file and add a
// --token-command that runs one of AWS's signers. Tokens were tested on Apache Kafka, not on MSK.
package main
