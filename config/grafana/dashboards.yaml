# Copy to /etc/grafana/provisioning/dashboards/boardd.yaml.
apiVersion: 1
providers:
  - name: boardd
    type: file
    folder: boardd
    options:
      path: /usr/share/boardd/grafana/dashboards
