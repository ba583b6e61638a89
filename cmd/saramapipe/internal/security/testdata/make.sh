#!/bin/sh
# Makes the tests' stores with Java's keytool, and their PEM with OpenSSL. They guard nothing.
set -eu
cd "$(dirname "$0")"
rm -f ./*.jks ./*.p12 ./*.pem
keytool() { command keytool -J-XX:TieredStopAtLevel=1 -noprompt "$@"; }
issue() { # name, issuer, extensions
	openssl req -x509 -nodes -days 36500 -subj "/CN=$1" -keyout "$1-key.pem" -out "$1.pem" \
		${2:+-CA $2.pem -CAkey $2-key.pem} -addext "$3" -newkey ec -pkeyopt ec_paramgen_curve:P-256
}
issue ca "" basicConstraints=critical,CA:TRUE
issue intermediate ca basicConstraints=critical,CA:TRUE
issue broker ca subjectAltName=IP:127.0.0.1

# The client's key is born in a JKS store, under a password of its own, and signed by the intermediate.
client="-keystore client.jks -storetype JKS -storepass store-s3cret -keypass key-s3cret"
keytool -genkeypair $client -alias client -keyalg RSA -keysize 2048 -dname CN=client
keytool -certreq $client -alias client | openssl x509 -req -days 36500 -CA intermediate.pem -CAkey intermediate-key.pem >client.pem
cat intermediate.pem >>client.pem
keytool -importcert $client -alias ca -file ca.pem
keytool -importcert $client -alias client -file client.pem

to_pkcs12="-importkeystore -srckeystore client.jks -srcstorepass store-s3cret -srcalias client -srckeypass key-s3cret
	-deststoretype PKCS12 -deststorepass store-s3cret -destkeypass store-s3cret"
keytool $to_pkcs12 -destkeystore client.p12
keytool -importcert -keystore client.p12 -storepass store-s3cret -alias ca -file ca.pem
keytool $to_pkcs12 -destkeystore client-java8.p12 -J-Dkeystore.pkcs12.legacy
keytool -importcert -keystore trust.jks -storetype JKS -storepass 'trust-s3cret' -alias ca -file ca.pem
keytool -importcert -keystore trust.p12 -storetype PKCS12 -storepass 'trust-s3cret' -alias ca -file ca.pem
openssl pkcs12 -export -nokeys -in ca.pem -passout pass:trust-s3cret -out trust-openssl.p12

openssl pkcs12 -in client.p12 -passin pass:store-s3cret -nocerts -nodes | openssl rsa -traditional -out client-key.pem
openssl pkcs8 -topk8 -v2 aes256 -in client-key.pem -passout pass:key-s3cret -out client-key-encrypted.pem
rm ca-key.pem intermediate-key.pem intermediate.pem
