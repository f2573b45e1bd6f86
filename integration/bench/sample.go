package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
)

// sample is one run of wrk. CPU and memory count the server and its Envoy.
type sample struct {
	CPU            float64 `json:"cpu_us"`
	EnvoyCPU       float64 `json:"envoy_cpu_us"`
	CallsPerSecond float64 `json:"calls_per_second"`
	P50            float64 `json:"p50_ms"`
	P99            float64 `json:"p99_ms"`
	Resident       float64 `json:"resident_mb"`
}

//go:embed wrk.lua
var wrkScript []byte

func (s *subject) wrk(ctx context.Context, connections int, length time.Duration) (*exec.Cmd, error) {
	method, params := s.message()
	request := s.client.NewRequest(ctx, "1", method, params)
	body, err := io.ReadAll(request.Body)
	wrkLimit := fmt.Sprintf("%.0f", length.Seconds()+60) // the script ends it sooner
	args := []string{"-t1", "-c", strconv.Itoa(connections), "-d", wrkLimit, "--timeout", "30s", "-s", "wrk.lua"}
	for _, header := range []http.Header{request.Header, s.client.Header} {
		for name := range header {
			args = append(args, "-H", name+": "+header.Get(name))
		}
	}
	args = append(args, s.client.URL, fmt.Sprint(length.Seconds()), strconv.Itoa(connections))
	command := exec.CommandContext(ctx, s.lab.wrk, append(args, s.Callers()...)...)
	command.Dir = s.dir
	return command, errors.Join(err,
		os.WriteFile(s.path("wrk.lua"), wrkScript, 0o600),
		os.WriteFile(s.path("request.json"), body, 0o600),
		os.WriteFile(s.path("right.json"), s.reply, 0o600))
}

func (s *subject) sample(ctx context.Context, connections int, length time.Duration) (_ sample, err error) {
	defer func() { err = s.explain(err) }()
	if s.Lone {
		connections = 1
	}
	command, err := s.wrk(ctx, connections, length)
	if err != nil {
		return sample{}, err
	}
	before, err := s.usage()
	if err != nil {
		return sample{}, err
	}
	output, err := command.CombinedOutput()
	if err != nil {
		return sample{}, fmt.Errorf("wrk: %w\n%s", err, output)
	}
	var calls, wrong, seconds, p50, p99 float64
	_, line, _ := bytes.Cut(output, []byte("result"))
	if _, err := fmt.Sscan(string(line), &calls, &wrong, &seconds, &p50, &p99); err != nil || wrong > 0 {
		return sample{}, fmt.Errorf("%v of %v replies were wrong or lost\n%s", wrong, calls, output)
	}
	after, err := s.usage()
	return sample{
		CPU:            tenths((after.cpu - before.cpu) * 1e6 / calls),
		EnvoyCPU:       tenths((after.envoyCPU - before.envoyCPU) * 1e6 / calls),
		CallsPerSecond: tenths(calls / seconds),
		P50:            p50 / 1e3,
		P99:            tenths(p99 / 1e3),
		Resident:       tenths(after.resident / 1e6),
	}, err
}

func tenths(value float64) float64 { return math.Round(value*10) / 10 }

// usage is in seconds and bytes.
type usage struct{ cpu, envoyCPU, resident float64 }

// usage adds up the subject's processes and their children.
func (s *subject) usage() (total usage, err error) {
	all, err := procfs.AllProcs()
	for _, process := range all {
		stat, gone := process.Stat()
		if gone != nil || !slices.ContainsFunc(s.processes, func(own *exec.Cmd) bool { return own.Process.Pid == stat.PID || own.Process.Pid == stat.PPID }) {
			continue
		}
		total.cpu += stat.CPUTime()
		total.resident += float64(stat.ResidentMemory())
		if stat.Comm == filepath.Base(s.lab.envoy) {
			total.envoyCPU += stat.CPUTime()
		}
	}
	return total, err
}

// profile saves attache's CPU profile under load, where -profiles asks for it.
func (s *subject) profile(ctx context.Context) error {
	if *profiles == "" || s.server != attache {
		return nil
	}
	length := 5 * *duration
	var load errgroup.Group
	load.Go(func() error {
		_, err := s.sample(ctx, connections, length)
		return err
	})
	response, err := http.Get(fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%.0f", s.Inner, length.Seconds()))
	if err != nil {
		return errors.Join(err, load.Wait())
	}
	defer response.Body.Close()
	profile, err := io.ReadAll(response.Body)
	return errors.Join(err, load.Wait(), os.MkdirAll(*profiles, 0o755), os.WriteFile(filepath.Join(*profiles, s.name+".prof"), profile, 0o644))
}
