package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	v1 "github.com/ballast-db/ballast/pkg/apis/ballast/v1"
)

// run has the plugin talk to a server that knows nothing.
func run(t *testing.T, args ...string) (int, string) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	return Run(t.Context(), "v1.2.3", append([]string{"--server", server.URL}, args...), streams), out.String() + errOut.String()
}

func TestMisuseNamesTheFix(t *testing.T) {
	for typed, want := range map[string]string{
		"swichover shop":                      "Did you mean this?\n\tswitchover",
		"rebuild shop":                        "INSTANCE is missing; write: rebuild DATABASE INSTANCE",
		"restart shop shop-1":                 `"shop-1" is an argument too many`,
		"shell shop -c SELECT":                "go after --",
		"restore shop --time 10m ago":         "needs plain quotes",
		"create shop --dry-run client":        "needs an equals sign",
		"status -A":                           "kubectl get databases -A",
		"psql shop -c SELECT":                 "kubectl ballast shell NAME",
		"status shop -o xml":                  "allowed formats",
		"restart shop --dry-run=maybe":        "none, server or client",
		"restore shop --time 10m":             `did you mean "10m ago"`,
		"shell shop --replica --instance x":   "none of the others",
		"rotate shop --login=":                "--login is empty",
		"backup shop --verified --wait=false": "does not go with",
		"status shop":                         "kubectl ballast doctor",
		"doctor":                              "Kubernetes does not answer",
	} {
		code, output := run(t, strings.Fields(typed)...)
		require.Contains(t, output, want, typed)
		require.Equal(t, 1, code, typed)
	}
}

func TestAClientDryRunNeedsNoServer(t *testing.T) {
	code, output := run(t, "create", "shop", "--version", "17.10", "--dry-run=client", "-o", "yaml")
	require.Equal(t, "apiVersion: ballast.db/v1\nkind: Database\nmetadata:\n  name: shop\nspec:\n  engine: postgres\n  version: \"17.10\"\n", output)
	require.Zero(t, code)
}

func TestOthersTextCannotSteerTheTerminal(t *testing.T) {
	var screen strings.Builder
	fmt.Fprint(plainWriter{&screen}, "blå\x1b[2J\r\u009b\u202e\tok\n")
	require.Equal(t, "blå [2J   \tok\n", screen.String())
}

func TestTheBarShowsTheShareThatIsDone(t *testing.T) {
	require.Equal(t, "[========            ]", new(display).bar("42%"))
}

func TestTheManualHasEveryCommandAndSection(t *testing.T) {
	page, err := os.ReadFile("../../docs/plugin.md")
	require.NoError(t, err)
	_, help := run(t, "--help")
	commands := regexp.MustCompile(`(?m)^  ([a-z]+)  `).FindAllStringSubmatch(help, -1)
	require.Greater(t, len(commands), 20)
	for _, command := range commands {
		require.Contains(t, string(page), "`"+command[1])
	}
	page, err = os.ReadFile("../../docs/troubleshooting.md")
	require.NoError(t, err)
	for _, r := range remedies() {
		require.Contains(t, strings.ToLower(string(page)), "\n## "+strings.ReplaceAll(r.section, "-", " ")+"\n")
	}
}

func TestAnEmptyArgumentWidensNothing(t *testing.T) {
	_, output := run(t, "promote", "shop", "", "--yes")
	require.Contains(t, output, "an argument is empty")
}

func TestStatusTakesAnEngineThatIsNewerThanThePlugin(t *testing.T) {
	var screen strings.Builder
	a := &app{out: &screen, flags: genericclioptions.NewConfigFlags(true)}
	a.showStatus(&v1.Database{Spec: v1.DatabaseSpec{Engine: "future"}}, nil)
	require.Contains(t, screen.String(), "future")
}
