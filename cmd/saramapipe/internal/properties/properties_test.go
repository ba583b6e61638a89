package properties

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJAASIsReadAsJavaReadsIt(t *testing.T) {
	for text, want := range map[string]map[string]string{
		`a.M required;`: {},
		`a.M$N Required user-name='a' $b=bare c = "";`:              {"user-name": "a", "$b": "bare", "c": ""},
		`/* x="1" */ a.M /**/ required /* y="2" */ z="3"; // w="4"`: {"z": "3"},
		"a.M required // x=\"1\"\n y=\"// /* 2 */\"":                {"y": "// /* 2 */"},
		`a.M required p="\t\n\"\\\101\7\q";`:                        {"p": "\t\n\"\\A\aq"},
	} {
		entry, err := ParseJAAS(text)
		require.NoError(t, err, text)
		assert.True(t, strings.HasPrefix(entry.Module, "a.M"), text)
		assert.Equal(t, want, entry.Options, text)
	}
	for _, text := range []string{``, `a.M`, `a.M needed;`, `a.M required p="x`, `a.M required; b.M required;`, `a.M required /* p="x";`} {
		_, err := ParseJAAS(text)
		assert.ErrorContains(t, err, "sasl.jaas.config must read", text)
	}
}

func TestWhatIsNotTakenIsLeft(t *testing.T) {
	p, err := parse([]byte("SSL.b = 2\nssl.a=1\nssl.empty=\nssl.taken=Yes\nother=3"))
	require.NoError(t, err)
	choice, err := p.TakeOneOf("ssl.taken", "no", "yes")
	require.NoError(t, err)
	assert.Equal(t, "yes", choice)
	assert.Equal(t, []string{"ssl.a", "ssl.b"}, p.Keys("ssl."))
	assert.Equal(t, "2", p.Take("ssl.empty", "ssl.b", "ssl.a"))
	assert.Equal(t, Properties{"other": "3"}, p)
}

func FuzzProperties(f *testing.F) {
	f.Add("sasl.jaas.config=M required \\\r\n  username='alice' /* */ password=\"s3cret; é=#${x}\";")
	f.Add(`a\`)
	f.Add(`"; password='\u12`)
	f.Fuzz(func(t *testing.T, text string) {
		if parsed, err := parse([]byte(text)); err == nil {
			_, _ = ParseJAAS(parsed["sasl.jaas.config"])
		}
		text = strings.ToValidUTF8(text, "")
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
		entry, err := ParseJAAS(`M required username="u" password="` + quoted + `";`)
		require.NoError(t, err)
		require.Equal(t, map[string]string{"username": "u", "password": text}, entry.Options)
	})
}
