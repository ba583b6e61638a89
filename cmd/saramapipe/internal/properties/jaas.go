package properties

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

var (
	jaasGap    = regexp.MustCompile(`^(?:\s|//.*|/\*(?s:.*?)\*/)*`)
	jaasName   = regexp.MustCompile(`^[\w.$-]+`)
	jaasFlag   = regexp.MustCompile(`^(?i:required|requisite|sufficient|optional)\b`)
	jaasOption = regexp.MustCompile(`^([\w.$-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))`)
	jaasEnd    = regexp.MustCompile(`^;?`)
	jaasEscape = regexp.MustCompile(`\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)`)
)

// JAAS is the value of sasl.jaas.config.
type JAAS struct {
	Module  string
	Options map[string]string
}

// ParseJAAS reads one login module with its options. Comments and escapes are Java's.
func ParseJAAS(text string) (JAAS, error) {
	next := func(token *regexp.Regexp) []string {
		text = text[len(jaasGap.FindString(text)):]
		match := token.FindStringSubmatch(text)
		if match != nil {
			text = text[len(match[0]):]
		}
		return match
	}
	module, flag, options := next(jaasName), next(jaasFlag), map[string]string{}
	for option := next(jaasOption); option != nil; option = next(jaasOption) {
		options[option[1]] = jaasEscape.ReplaceAllStringFunc(option[2]+option[3], unescape) + option[4]
	}
	next(jaasEnd)
	if next(jaasGap); module == nil || flag == nil || text != "" {
		return JAAS{}, errors.New(`sasl.jaas.config must read: <login module> required username="..." password="...";`)
	}
	return JAAS{Module: module[0], Options: options}, nil
}

func unescape(escape string) string {
	escaped := escape[1:]
	if code, err := strconv.ParseUint(escaped, 8, 8); err == nil {
		return string(rune(code))
	}
	if i := strings.Index("abfnrtv", escaped); i >= 0 {
		return string("\a\b\f\n\r\t\v"[i])
	}
	return escaped
}
