// Package e2e tests the spate command and whole clusters, on real processes.
// The scripts in testdata drive the command as a user would.
package e2e
