# Copy to /etc/grafana/provisioning/datasources/boardd.yaml.
# For a password, add `user: NAME` and `secureJsonData: { password: $INFLUX_PASSWORD }`.
apiVersion: 1
datasources:
  - name: boardd
    uid: boardd
    type: influxdb
    access: proxy
    url: http://127.0.0.1:8086
    jsonData:
      dbName: bitflyer
      httpMode: POST
