package report

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/bench/internal/plan"
)

const emptyReadme = "above\n" + headlineStart + "\nstale\n" + headlineEnd + "\nbelow\n"

func TestTheHeadlineShowsMediansAndWhatIsMissing(t *testing.T) {
	ours, behind := series("saramapipe", 90, 80, 10), series("sarama", 1)
	ours.Runs[1].Phases[0].P50, behind.Runs[0].Behind = 75, true
	readme, err := WithHeadline(emptyReadme, plan.Rows(), Results{
		"latency-70ms-12p": {Series: []Series{ours, behind, {Client: "franz-go", Failure: "refused"}}},
		"no-read-70ms-12p": {Series: []Series{series("saramapipe-no-read", 85), series("sarama", 141), series("franz-go", 106)}},
		"mobile-12p":       {Series: []Series{series("saramapipe", 60), series("saramapipe-no-read", 62), series("franz-go", 63)}},
		"packets-12p":      {Series: []Series{series("saramapipe", 20_000), series("franz-go", 1500)}},
	})
	require.NoError(t, err)
	assert.Equal(t, "above\n"+headlineStart+"\n"+headlineIntroduction+`
| Workload | saramapipe | sarama | franz-go |
|---|---|---|---|
| 70 ms link, 5,000 records/s | 75 / 80 ms | fell behind | failed |
| The same without READ | 85 / 85 ms | 141 / 141 ms | 106 / 106 ms |
| Simulated mobile link, 2,000 records/s | 60 / 60 ms | not measured | 63 / 63 ms |
| The same without READ | 62 / 62 ms | not measured | 63 / 63 ms |
| 70 ms link, in bulk | 20.0 MB/s | not measured | 1.50 MB/s |

`+headlineEnd+"\nbelow\n", readme)
}

func TestAFullRunFillsTheHeadline(t *testing.T) {
	readme, err := WithHeadline(emptyReadme, plan.Selection{}.Apply(plan.Rows()), everyRow())
	require.NoError(t, err)
	assert.NotContains(t, readme, "not measured")
}

func TestTheHeadlineNeedsItsMarkers(t *testing.T) {
	for _, readme := range []string{"", headlineStart, headlineEnd, headlineEnd + headlineStart} {
		_, err := WithHeadline(readme, plan.Rows(), nil)
		assert.ErrorContains(t, err, headlineEnd, readme)
	}
}

func TestTheReadmeAndThePageShowTheSavedResults(t *testing.T) {
	const remedy = "run `go -C bench run . report`"
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join("..", "..", name))
		require.NoError(t, err)
		return string(text)
	}
	results, err := Load(filepath.Join("..", "..", "results.json"))
	require.NoError(t, err)

	readme := read("../README.md")
	fresh, err := WithHeadline(readme, plan.Rows(), results)
	require.NoError(t, err)
	assert.Equal(t, fresh, readme, remedy)

	// A row may join the plan before it is measured.
	unmeasured := regexp.MustCompile(`(?m)^\|.*\| ` + string(notRun) + ` \|\n`)
	assert.Equal(t, unmeasured.ReplaceAllString(Page(plan.Rows(), results), ""), unmeasured.ReplaceAllString(read("RESULTS.md"), ""), remedy)
}
