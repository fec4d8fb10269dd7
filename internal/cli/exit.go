package cli

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// interrupted is the code by which shells know of a Ctrl-C.
const interrupted = 130

// exitCode ends the program with nothing more to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

func (a *app) exit(ctx context.Context, err error) int {
	switch code, silent := errors.AsType[exitCode](err); {
	case err == nil || silent:
		return int(code)
	case ctx.Err() != nil:
		return interrupted
	}
	fmt.Fprintln(a.errOut, a.explain(err))
	return 1
}

// explain words an error as kubectl would.
func (a *app) explain(err error) string {
	failure, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered || failure.Error() != err.Error() {
		return "error: " + err.Error()
	}
	status := failure.ErrStatus
	text := fmt.Sprintf("Error from server (%s): %s", status.Reason, status.Message)
	switch {
	case apierrors.IsInvalid(err) && status.Details != nil && len(status.Details.Causes) > 0:
		text = fmt.Sprintf("The %s %q is invalid:", status.Details.Kind, status.Details.Name)
		for _, cause := range status.Details.Causes {
			text += fmt.Sprintf("\n* %s: %s", cause.Field, cause.Message)
		}
	case apierrors.IsServiceUnavailable(err) || apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err):
		text += "\nTo find out why, run: " + a.again("ballast doctor")
	}
	return text
}
