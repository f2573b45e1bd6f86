// Command bench measures attache beside its floor and its peers, each behind Envoy on loopback.
// `make bench` builds and runs it; docs/performance.md says what it measures.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const warmUp = 500 * time.Millisecond

var (
	rounds   = flag.Int("rounds", 7, "how many samples to take of each case")
	duration = flag.Duration("duration", 1500*time.Millisecond, "the length of a sample")
	only     = flag.String("only", "", "run only the cases whose WORK/SERVER matches this regular expression, with those they depend on; \"scale\" is loading, reloading and memory")
	profiles = flag.String("profiles", "", "save a CPU profile of each of attache's cases in this folder")
	smoke    = flag.Bool("smoke", false, "only check that everything works: briefly, all at once, and without the third-party peers")
	docs     = flag.String("docs", "", "write the results, the tables and the chart into this folder")
	redraw   = flag.Bool("redraw", false, "measure nothing, and make the tables and the chart from the results in -docs")
)

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var results *results
	var err error
	if *redraw {
		results, err = readResults(*docs)
	} else {
		results, err = measure(ctx)
	}
	if err != nil {
		return err
	}
	if *smoke {
		log.Printf("all %d cases gave the right replies", len(results.Cases))
		return nil
	}
	fmt.Print(results.tables())
	if *docs == "" {
		return nil
	}
	return results.publish(*docs)
}

func measure(ctx context.Context) (*results, error) {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return nil, err
	}
	lab, err := newLab()
	if err != nil {
		return nil, err
	}
	defer lab.close()
	results, err := newResults()
	if err != nil {
		return nil, err
	}

	if wanted.MatchString("scale") {
		if results.Scale, err = lab.measureScale(ctx); err != nil {
			return nil, err
		}
	}
	var running []*subject
	for _, w := range works {
		for _, s := range w.servers {
			if !w.needs(s, wanted) || *smoke && s.install != nil {
				continue
			}
			started, err := lab.start(ctx, w, s)
			if err != nil {
				return nil, err
			}
			running = append(running, started)
		}
	}
	if *smoke {
		err = sampleAtOnce(ctx, running)
	} else {
		err = sampleInTurn(ctx, running)
	}
	if err != nil {
		return nil, err
	}
	for _, s := range running {
		results.Cases = append(results.Cases, s.measured)
		if err := s.profile(ctx); err != nil {
			return nil, err
		}
		s.stop()
	}
	return results, nil
}

// sampleInTurn takes one sample of each case in every round, so that a change in the machine's
// speed reaches them all.
func sampleInTurn(ctx context.Context, running []*subject) error {
	order := slices.Clone(running)
	for round := range *rounds {
		log.Printf("round %d of %d", round+1, *rounds)
		for _, s := range order {
			if round == 0 || s.Code { // run_code's workers end while the other cases have their turn
				if _, err := s.sample(ctx, connections, warmUp); err != nil {
					return err
				}
			}
			taken, err := s.sample(ctx, connections, *duration)
			if err != nil {
				return err
			}
			s.measured.Samples = append(s.measured.Samples, taken)
		}
		slices.Reverse(order)
	}
	return nil
}

func sampleAtOnce(ctx context.Context, running []*subject) error {
	var group errgroup.Group
	for _, s := range running {
		group.Go(func() error {
			_, err := s.sample(ctx, 2, time.Second)
			return err
		})
	}
	return group.Wait()
}
