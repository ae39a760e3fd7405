package operate

import (
	"fmt"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

// hoursInDay converts days, which Go's durations lack.
const hoursInDay = 24

// ParseAge reads how long ago something was, as people give it for [queue.Filter.Since]:
// a Go duration, such as 90m, or a number of days, such as 7d.
func ParseAge(text string) (time.Duration, error) {
	number, inDays := strings.CutSuffix(text, "d")
	if !inDays {
		return time.ParseDuration(text)
	}
	hours, err := time.ParseDuration(number + "h")
	if err != nil || strings.Trim(number, "0123456789.") != "" || hours > queue.Forever/hoursInDay {
		return 0, fmt.Errorf("%.40q is not a number of days", text)
	}
	return hoursInDay * hours, nil
}
