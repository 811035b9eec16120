apiVersion: 1
providers:
  - name: lakegate
    type: file
    options:
      path: /etc/lakegate
