// Package properties reads the client.properties files of Kafka's clients.
package properties

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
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

func parse(text []byte) (Properties, error) {
	// The loader continues a line only over a one-byte line ending.
	text = append(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), '\n')
	loader := javaproperties.Loader{Encoding: javaproperties.UTF8, DisableExpansion: true}
	loaded, err := loader.LoadBytes(text)
	if err != nil {
		return nil, errors.New(`not a properties file: look for a line without a key, or a \u that should be \\u`)
	}
	parsed := Properties{}
	for _, key := range loaded.Keys() {
		value, _ := loaded.Get(key)
		parsed[strings.ToLower(strings.TrimSpace(key))] = strings.TrimSpace(value)
	}
	return parsed, nil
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
