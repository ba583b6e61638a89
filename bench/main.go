// Command bench measures saramapipe beside other Kafka producers. Run it in its
// own directory. docs/contributing/performance.md describes the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/plan"
	"github.com/saramapipe/saramapipe/bench/internal/report"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

const usage = `Usage: go run . [command] [flags]

  run     measure the rows (the default)
  build   build and fetch what the rows need, as run does first
  list    name the rows, with their estimated time and their clients
  broker  start and warm the first row's broker, and keep it for runs with -brokers
  report  write the saved results into RESULTS.md, the chart and the README's headline

`

const defaultResults = "results.json"

type options struct {
	plan.Selection
	results, page, chart string
	readme               string
	baseline             string
	profile              string
	kafkaVersion         string
	brokers              string
	brokerWarmUp         time.Duration
}

func main() {
	command, o := parseArguments(os.Args[1:])
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := execute(ctx, command, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseArguments(args []string) (command string, o options) {
	command = "run"
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		command, args = args[0], args[1:]
	}
	pattern := func(into **regexp.Regexp) func(string) error {
		return func(text string) (err error) {
			*into, err = regexp.Compile(text)
			return err
		}
	}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flags.PrintDefaults()
	}
	flags.Func("rows", "only the rows whose names match this `regexp`, optional ones included", pattern(&o.Rows))
	flags.Func("clients", "only the clients whose names match this `regexp`", pattern(&o.Clients))
	flags.IntVar(&o.Runs, "runs", 0, "runs of each client (default by row and client)")
	flags.DurationVar(&o.Length, "duration", 0, "measured length of a run, or of each of its phases (default by row)")
	flags.DurationVar(&o.WarmUp, "warm-up", 0, "unmeasured start of a run (default by row)")
	flags.DurationVar(&o.brokerWarmUp, "broker-warm-up", 0, "load for each new broker's JIT compiler (default: until it has little left to do)")
	flags.StringVar(&o.profile, "profile", "", "write a CPU profile of saramapipe's last run to this `file`")
	flags.StringVar(&o.results, "results", "", "the `file` of results (default "+defaultResults+", where only rows run as planned are saved)")
	flags.StringVar(&o.page, "page", "RESULTS.md", "the `file` that report writes the tables to")
	flags.StringVar(&o.chart, "chart", filepath.Join("..", "docs", "performance.svg"), "the `file` that report writes the chart to")
	flags.StringVar(&o.readme, "readme", filepath.Join("..", "README.md"), "the `file` between whose markers report writes the headline")
	flags.Func("baseline", "run saramapipe as it is in this git `revision` or checkout in every row (default "+plan.Release+", in the rows that have a target against it)", func(version string) error {
		o.baseline, o.Baseline = version, filepath.Base(version)
		return nil
	})
	flags.StringVar(&o.kafkaVersion, "kafka", kafkatest.DefaultVersion, "`version` of Apache Kafka and its Java client")
	flags.StringVar(&o.brokers, "brokers", "", "use the cluster at these comma-separated `addresses` in place of starting one")
	_ = flags.Parse(args) // exits on an error
	if flags.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q\n", flags.Arg(0))
		flags.Usage()
		os.Exit(2)
	}
	return command, o
}

func execute(ctx context.Context, command string, o options) error {
	if o.Runs < 0 || o.WarmUp < 0 || o.brokerWarmUp < 0 {
		return errors.New("-runs, -warm-up and -broker-warm-up must not be negative")
	}
	if o.Length != 0 && o.Length < 10*time.Millisecond {
		return errors.New("-duration must be at least 10ms")
	}
	rows := o.Apply(plan.Rows())
	if len(rows) == 0 {
		return errors.New("no row matches -rows and -clients; the command list names them")
	}
	switch command {
	case "run":
		return run(ctx, rows, o)
	case "build":
		return prepare(ctx, rows, o)
	case "list":
		list(o)
		return nil
	case "broker":
		return keepBroker(ctx, rows[0].Broker, o)
	case "report":
		return writeReport(cmp.Or(o.results, defaultResults), o.page, o.chart, o.readme)
	}
	return fmt.Errorf("unknown command %q; -h lists them", command)
}

// savesTo keeps a quick or partial run from displacing a sound one by accident.
func (o options) savesTo() string {
	asPlanned := o.Selection == plan.Selection{Rows: o.Rows} && o.brokerWarmUp == 0 && o.profile == "" && o.brokers == ""
	if o.results == "" && asPlanned {
		return defaultResults
	}
	return o.results
}

func list(o options) {
	total := estimate(o.Apply(plan.Rows()), o)
	o.Rows = cmp.Or(o.Rows, regexp.MustCompile(""))
	for _, row := range o.Apply(plan.Rows()) {
		var notes []string
		for _, client := range row.Clients {
			notes = append(notes, fmt.Sprintf("%s×%d", client.Name, row.RunsOf(client)))
		}
		if row.Optional {
			notes = append(notes, "(optional row)")
		}
		fmt.Printf("%-20s %6v  %s\n", row.Name, row.Estimate().Round(time.Second), strings.Join(notes, " "))
	}
	fmt.Printf("A run with these flags takes about %v, with the brokers' start and warm-up.\n", total.Round(time.Second))
}

func writeReport(resultsFile, pageFile, chartFile, readmeFile string) error {
	results, err := report.Load(resultsFile)
	if err != nil {
		return err
	}
	if len(results) == 0 {
		return fmt.Errorf("%s holds no results; run the benchmark first", resultsFile)
	}
	stale, err := os.ReadFile(readmeFile)
	if err != nil {
		return err
	}
	readme, err := report.WithHeadline(string(stale), plan.Rows(), results)
	if err != nil {
		return fmt.Errorf("write the headline into %s: %w", readmeFile, err)
	}
	return errors.Join(
		os.WriteFile(readmeFile, []byte(readme), 0o644),
		os.WriteFile(pageFile, []byte(report.Page(plan.Rows(), results)), 0o644),
		os.WriteFile(chartFile, []byte(report.Chart(plan.Rows(), results)), 0o644))
}
