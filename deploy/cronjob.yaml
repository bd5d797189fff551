apiVersion: batch/v1
kind: CronJob
metadata:
  name: truerate
spec:
  schedule: "30 3 * * *"  # unless it is daily, give the schedule setting the same line
  timeZone: Etc/UTC  # keep it the same as the timezone setting
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 43200
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 7
  jobTemplate:
    spec:
      activeDeadlineSeconds: 14400
      backoffLimit: 3
      podFailurePolicy:
        rules:
          # An eviction is not the job's fault, and does not use up a retry.
          - action: Ignore
            onPodConditions:
              - type: DisruptionTarget
                status: "True"
          # 2: the settings, model or data are wrong. 3: an alert is open. A retry mends neither.
          - action: FailJob
            onExitCodes:
              containerName: truerate
              operator: In
              values: [2, 3]
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          terminationGracePeriodSeconds: 60
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: truerate
              image: truerate
              args: [run, --json]
              env:
                # The name ends in the scheduled time, so a retry after midnight keeps its date.
                - name: TRUERATE_JOB_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['batch.kubernetes.io/job-name']
              envFrom:
                - secretRef:
                    name: truerate
                    optional: true
              resources:
                requests: {cpu: "2", memory: 1Gi, ephemeral-storage: 2Gi}
                limits: {cpu: "2", memory: 2Gi, ephemeral-storage: 20Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - {name: output, mountPath: /job/output}
                - {name: temporary, mountPath: /tmp}
          volumes:
            - name: output
              persistentVolumeClaim:
                claimName: truerate-output
            - name: temporary
              emptyDir: {}
