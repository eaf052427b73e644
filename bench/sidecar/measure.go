package sidecar

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/testkit/realprom"
)

// bestOf returns the least of up to three timings; fewer if they take long.
func bestOf(f func() (time.Duration, error)) (best time.Duration, err error) {
	best = math.MaxInt64
	for i, spent := 0, time.Duration(0); i < 3 && spent < 3*time.Second && err == nil; i++ {
		var took time.Duration
		took, err = f()
		best, spent = min(best, took), spent+took
	}
	return best, err
}

func median(n int, f func(i int) (time.Duration, error)) (time.Duration, error) {
	all := make([]time.Duration, n)
	for i := range all {
		var err error
		if all[i], err = f(i); err != nil {
			return 0, err
		}
	}
	slices.Sort(all)
	return all[n/2], nil
}

func geometricMean(all []time.Duration) time.Duration {
	sum := 0.0
	for _, d := range all {
		sum += math.Log(float64(d))
	}
	return time.Duration(math.Exp(sum / float64(len(all))))
}

func ms(d time.Duration) string {
	return strconv.FormatFloat(d.Seconds()*1000, 'f', 3-min(3, len(strconv.Itoa(int(d.Milliseconds())))), 64)
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

// cpu returns the processor time that a process has used. It and peakMB read Linux's /proc.
func cpu(p *realprom.Process) time.Duration { return cpuOf(p.PID()) }

func cpuOf(pid int) time.Duration {
	stat, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/stat")) // elsewhere, this gives 0
	const userTicks, tick = 13, 10 * time.Millisecond
	fields := strings.Fields(string(stat))
	if len(fields) <= userTicks+1 {
		return 0
	}
	user, _ := strconv.Atoi(fields[userTicks])
	system, _ := strconv.Atoi(fields[userTicks+1])
	return time.Duration(user+system) * tick
}

func peakMB(p *realprom.Process) float64 {
	report, _ := os.ReadFile(fmt.Sprint("/proc/", p.PID(), "/status")) // likewise
	if m := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(report); m != nil {
		kB, _ := strconv.ParseFloat(string(m[1]), 64)
		return kB * 1024 / 1e6
	}
	return math.NaN()
}
