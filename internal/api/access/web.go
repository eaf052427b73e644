package access

import (
	"fmt"
	"os"

	"github.com/prometheus/exporter-toolkit/web"
	"go.yaml.in/yaml/v3"
)

// WebAuthenticates checks a web configuration file, if one is named, and reports whether it lets
// only authenticated callers in: by password, or by a verified client certificate.
func WebAuthenticates(file string) (bool, error) {
	if file == "" {
		return false, nil
	}
	if err := web.Validate(file); err != nil {
		return false, fmt.Errorf("%s: %s", file, withoutValues(err))
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return false, err
	}
	var config struct {
		Users map[string]string `yaml:"basic_auth_users"`
		TLS   struct {
			ClientAuth string `yaml:"client_auth_type"`
		} `yaml:"tls_server_config"`
	}
	if err := yaml.Unmarshal(content, &config); err != nil {
		return false, fmt.Errorf("%s: %s", file, withoutValues(err))
	}
	return len(config.Users) > 0 || config.TLS.ClientAuth == "RequireAndVerifyClientCert", nil
}
