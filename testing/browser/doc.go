// Package browser tests the dashboard in headless Chromium, against live workers.
// Its tests carry the build tag "integration".
package browser
