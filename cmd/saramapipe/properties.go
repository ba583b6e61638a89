package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	javaproperties "github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 1 << 20

// properties are Kafka client settings by key. Any value may hold a password,
// say after a stray backslash, so errors name keys and never values.
type properties map[string]string

func readSmallFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than 1 MiB", path)
	}
	return data, err
}

func parseProperties(data []byte) (properties, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, err
	}
	// The loader continues a line only over a one-byte line ending.
	text = append(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), '\n')
	loader := javaproperties.Loader{Encoding: javaproperties.UTF8, DisableExpansion: true}
	loaded, err := loader.LoadBytes(text)
	if err != nil {
		return nil, errors.New(`not a properties file: look for a line without a key, or a \u that should be \\u`)
	}
	parsed := properties{}
	for _, key := range loaded.Keys() {
		value, _ := loaded.Get(key)
		parsed[strings.ToLower(strings.TrimSpace(key))] = strings.TrimSpace(value)
	}
	return parsed, nil
}

// oneOf returns the choice that a key names in any letter case, or the first
// if the key is not set.
func (p properties) oneOf(key string, choices ...string) (string, error) {
	for _, choice := range choices {
		if p[key] == "" || strings.EqualFold(p[key], choice) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("%s must be one of %s; nothing else is supported", key, strings.Join(choices, ", "))
}

const jaasOption = `([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))`

var (
	jaasEntry   = regexp.MustCompile(`^[\w.]+\s+(?i:required|requisite|sufficient|optional)((?:\s+` + jaasOption + `)*)\s*;?$`)
	jaasOptions = regexp.MustCompile(jaasOption)
	jaasEscape  = regexp.MustCompile(`\\(.)`)
)

// parseJAAS returns the credentials in a sasl.jaas.config value.
func parseJAAS(line string) (username, password string, err error) {
	entry := jaasEntry.FindStringSubmatch(line)
	if entry == nil {
		return "", "", errors.New(`sasl.jaas.config must read: <login module> required username="..." password="...";`)
	}
	for _, option := range jaasOptions.FindAllStringSubmatch(entry[1], -1) {
		value := jaasEscape.ReplaceAllString(option[2]+option[3], "$1") + option[4]
		switch strings.ToLower(option[1]) {
		case "username":
			username = value
		case "password":
			password = value
		}
	}
	return username, password, nil
}
