apiVersion: 1
providers:
  - name: Breakwater
    type: file
    options: {path: /etc/breakwater}
