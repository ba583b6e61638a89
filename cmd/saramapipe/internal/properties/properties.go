// Package properties reads the client.properties files of Kafka's clients.
package properties

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	javaproperties "github.com/magiconair/properties"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/textfile"
)

// Properties are settings by key, in lower case. Any value may hold a password,
// say after a stray backslash, so errors name keys and never values.
//
// Reading a setting takes it out, so that what is left has not been honoured.
type Properties map[string]string

// Read parses a file of up to 1 MiB.
func Read(path string) (Properties, error) {
	text, err := textfile.Read(path, 1)
	if err != nil {
		return nil, err
	}
	return parse(text)
}

var (
	// librdkafkaLine sets a key that Java lacks. In such a line a backslash is no escape.
	librdkafkaLine = regexp.MustCompile(`(?im)^[ \t]*(sasl\.(username|password)|ssl\.(ca|certificate|key)\.location)[ \t]*=.*`)
	// surrogatePair is how Java writes a letter above U+FFFF, which the loader would take for
	// two. It also matches an escaped backslash, so as not to start in the middle of one.
	surrogatePair = regexp.MustCompile(`\\\\|\\u(?i:d[89ab][[:xdigit:]]{2})\\u(?i:d[c-f][[:xdigit:]]{2})`)
	settingName   = regexp.MustCompile(`^[a-z]+$|^[a-z][\w-]*(\.[\w-]+)+$`)
)

func joinSurrogates(escape string) (letter string) {
	if escape == `\\` || json.Unmarshal([]byte(`"`+escape+`"`), &letter) != nil {
		return escape
	}
	return letter
}

func parse(data []byte) (Properties, error) {
	// The loader continues a line only over a one-byte line ending.
	text := strings.ReplaceAll(string(data), "\r\n", "\n") + "\n"
	text = librdkafkaLine.ReplaceAllStringFunc(text, strings.NewReplacer(`\`, `\\`).Replace)
	text = surrogatePair.ReplaceAllStringFunc(text, joinSurrogates)
	loader := javaproperties.Loader{Encoding: javaproperties.UTF8, DisableExpansion: true}
	loaded, err := loader.LoadBytes([]byte(text))
	if err != nil {
		return nil, errors.New(`not a properties file: look for a line without a key, or a \u that should be \\u`)
	}
	parsed := Properties{}
	for _, key := range loaded.Keys() {
		value, _ := loaded.Get(key)
		parsed[strings.ToLower(strings.TrimSpace(key))] = strings.TrimSpace(value)
	}
	return parsed, parsed.resolveAliases()
}

// aliases are librdkafka's other names for the keys that the command reads. Its tools
// put "topic." before a topic's setting.
var aliases = map[string]string{
	"metadata.broker.list":        "bootstrap.servers",
	"queue.buffering.max.ms":      "linger.ms",
	"sasl.mechanisms":             "sasl.mechanism",
	"request.required.acks":       "acks",
	"topic.request.required.acks": "acks",
	"topic.acks":                  "acks",
	"compression.codec":           "compression.type",
	"topic.compression.codec":     "compression.type",
	"topic.compression.type":      "compression.type",
}

// synonyms are librdkafka's other ways to write a key's values.
var synonyms = map[string]map[string]string{
	"acks":                                {"-1": "all"},
	"compression.type":                    {"inherit": ""},
	"enable.idempotence":                  booleans,
	"enable.ssl.certificate.verification": booleans,
}

var booleans = map[string]string{"1": "true", "t": "true", "0": "false", "f": "false"}

func (p Properties) resolveAliases() error {
	for name, value := range p {
		if usual, found := synonyms[cmp.Or(aliases[name], name)][strings.ToLower(value)]; found {
			p[name] = usual
		}
	}
	for _, alias := range slices.Sorted(maps.Keys(aliases)) {
		switch key, value := aliases[alias], p.Take(alias); {
		case value == "":
		case p[key] == "":
			p[key] = value
		case !strings.EqualFold(p[key], value):
			return fmt.Errorf("%s and %s are one setting, with different values; keep one", alias, key)
		}
	}
	return nil
}

// Unused names the settings that have not been taken. A key that does not look like a
// setting's name is only counted, since it may be a stray part of a secret.
func (p Properties) Unused() []string {
	keys := p.Keys("")
	names := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !settingName.MatchString(key) })
	if others := len(keys) - len(names); others > 0 {
		names = append(names, fmt.Sprintf("%d more with no setting's name", others))
	}
	return names
}

// Take removes the keys, and returns the first value that is not empty.
func (p Properties) Take(keys ...string) (value string) {
	for _, key := range keys {
		if value == "" {
			value = p[key]
		}
		delete(p, key)
	}
	return value
}

// TakeOneOf removes a key, and returns the choice that it names in any letter case,
// or the first if it is not set.
func (p Properties) TakeOneOf(key string, choices ...string) (string, error) {
	value := p.Take(key)
	for _, choice := range choices {
		if value == "" || strings.EqualFold(value, choice) {
			return choice, nil
		}
	}
	if strings.ContainsAny(value, `"'#`) {
		return "", fmt.Errorf("%s must be one of %s, without quotes or a comment", key, strings.Join(choices, ", "))
	}
	return "", fmt.Errorf("%s must be one of %s; nothing else is supported", key, strings.Join(choices, ", "))
}

// Keys returns, in order, the keys with a value that start with one of the prefixes.
func (p Properties) Keys(prefixes ...string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p)), func(key string) bool {
		return p[key] == "" || !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
}
