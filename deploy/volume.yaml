# For the default Parquet output. With S3 or PostgreSQL as the output, remove it and its mount.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: truerate-output
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
