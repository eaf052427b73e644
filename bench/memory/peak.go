package memory

import (
	"fmt"
	"os"
	"strings"
)

// peakMB returns the most that a process has had resident.
func peakMB(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprint("/proc/", pid, "/status"))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes * 1024 / 1e6, err
}
