---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: foundationdbclusters.apps.foundationdb.org
spec:
  group: apps.foundationdb.org
  names:
    kind: FoundationDBCluster
    plural: foundationdbclusters
    shortNames:
    - fdb
    singular: foundationdbcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .status.tls.mode
      name: TLS
      type: string
    - jsonPath: .status.runningVersion
      name: Version
      type: string
    - jsonPath: .status.members
      name: Members
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: A FoundationDB database and the pods that run it.
        properties:
          spec:
            description: What the database should be.
            properties:
              automationOptions:
                description: What the operator may do unasked.
                properties:
                  cacheDatabaseStatusForReconciliation:
                    description: Has no effect.
                    type: boolean
                  configureDatabase:
                    description: Lets the operator run `configure`, the first one included. The default is true.
                    type: boolean
                  databaseInteractionMode:
                    description: Has no effect.
                    type: string
                  deletionMode:
                    description: >-
                      How many outdated pods are recreated at once. The default is `Zone`. `All` is
                      an outage.
                    enum:
                    - All
                    - Zone
                    - ProcessGroup
                    - None
                    type: string
                  failedPodDurationSeconds:
                    description: Has no effect.
                    format: int64
                    type: integer
                  ignoreLogGroupsForUpgrade:
                    description: Clients in these log groups do not hold up an upgrade.
                    items:
                      type: string
                    maxItems: 10
                    type: array
                  ignoreMissingProcessesSeconds:
                    description: After this long, an upgrade goes on without a missing member. The default is 30.
                    format: int64
                    type: integer
                  ignorePendingPodsDuration:
                    description: Has no effect.
                    format: int64
                    type: integer
                  ignoreTerminatingPodsSeconds:
                    description: Has no effect.
                    format: int64
                    type: integer
                  killProcesses:
                    description: Lets the operator restart processes. The default is true.
                    type: boolean
                  maintenanceModeOptions:
                    description: How a roll uses FoundationDB's maintenance mode.
                    properties:
                      UseMaintenanceModeChecker:
                        description: False rolls without maintenance mode. True implies `resetMaintenanceMode`.
                        type: boolean
                      maintenanceModeTimeSeconds:
                        description: Ends the maintenance even if the zone is not back. The default is 600.
                        format: int64
                        type: integer
                      resetMaintenanceMode:
                        description: >-
                          Ends maintenance that another tool began, once the process groups that it
                          listed have restarted.
                        type: boolean
                    type: object
                  maxConcurrentReplacements:
                    description: >-
                      Replacements at a time for a change of the spec. The default is a tenth of the
                      cluster, from 1 to 5.
                    format: int64
                    minimum: 0.0
                    type: integer
                  podUpdateStrategy:
                    description: "`Replace` replaces the members whose pods are outdated. Otherwise the pods are recreated on their volumes."
                    enum:
                    - Replace
                    - ReplaceTransactionSystem
                    - Delete
                    type: string
                  removalMode:
                    description: "`None` keeps drained process groups from being deleted. The other modes all behave alike."
                    enum:
                    - All
                    - Zone
                    - ProcessGroup
                    - None
                    type: string
                  replacements:
                    description: How process groups that have failed, or whose nodes are tainted, are replaced.
                    properties:
                      enabled:
                        description: The default is true.
                        type: boolean
                      failureDetectionTimeSeconds:
                        description: >-
                          How long a process group must have failed before it is replaced. The default is
                          7200.
                        format: int64
                        type: integer
                      faultDomainBasedReplacements:
                        description: Counts zones, not process groups, against `maxConcurrentReplacements`.
                        type: boolean
                      maxConcurrentReplacements:
                        description: How many are replaced at a time. The default is 1.
                        format: int64
                        minimum: 0.0
                        type: integer
                      maxFaultDomainsWithTaintedProcessGroups:
                        description: >-
                          With more tainted zones than this number or percentage, none is replaced. The
                          default is 10%.
                        x-kubernetes-int-or-string: true
                      taintReplacementOptions:
                        description: The taints that move a process group off its node.
                        items:
                          properties:
                            durationInSeconds:
                              format: int64
                              minimum: 0.0
                              type: integer
                            key:
                              description: "`*` matches any key."
                              type: string
                          required:
                          - durationInSeconds
                          - key
                          type: object
                        maxItems: 32
                        type: array
                      taintReplacementTimeSeconds:
                        description: The wait after a taint's own `durationInSeconds`. The default is 1800.
                        format: int64
                        type: integer
                    type: object
                  synchronizationMode:
                    description: Has no effect.
                    enum:
                    - local
                    - global
                    type: string
                  useLocalitiesForExclusion:
                    description: Has no effect.
                    type: boolean
                  useManagementAPI:
                    description: Has no effect.
                    type: boolean
                  useNonBlockingExcludes:
                    description: Has no effect.
                    type: boolean
                  waitBetweenRemovalsSeconds:
                    description: Has no effect.
                    format: int64
                    type: integer
                type: object
              buggify:
                description: Faults to cause on purpose, in a test. They skip the safety checks.
                properties:
                  blockRemoval:
                    description: Process groups that are drained when they leave, but not deleted.
                    items:
                      type: string
                    type: array
                  crashLoop:
                    description: Process groups whose main container keeps crashing, or `*` for all.
                    items:
                      type: string
                    type: array
                  crashLoopContainers:
                    description: The same for a named container.
                    items:
                      properties:
                        containerName:
                          description: "`foundationdb` or `foundationdb-kubernetes-sidecar`."
                          type: string
                        targets:
                          description: Process groups, or `*` for all.
                          items:
                            type: string
                          type: array
                      type: object
                    type: array
                  emptyMonitorConf:
                    description: Stops every process, and keeps the pods.
                    type: boolean
                  ignoreDuringRestart:
                    description: Process groups that are left out when processes restart.
                    items:
                      type: string
                    type: array
                  noSchedule:
                    description: Process groups whose pods are recreated so that no node takes them.
                    items:
                      type: string
                    type: array
                type: object
              configMap:
                description: Labels, annotations and keys to add to the ConfigMap `<cluster>-config`.
                properties:
                  apiVersion:
                    type: string
                  binaryData:
                    additionalProperties:
                      format: byte
                      type: string
                    type: object
                  data:
                    additionalProperties:
                      type: string
                    type: object
                  immutable:
                    type: boolean
                  kind:
                    type: string
                  metadata:
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      creationTimestamp:
                        format: date-time
                        type: string
                      deletionGracePeriodSeconds:
                        format: int64
                        type: integer
                      deletionTimestamp:
                        format: date-time
                        type: string
                      finalizers:
                        items:
                          type: string
                        type: array
                      generateName:
                        type: string
                      generation:
                        format: int64
                        type: integer
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      managedFields:
                        items:
                          properties:
                            apiVersion:
                              type: string
                            fieldsType:
                              type: string
                            fieldsV1:
                              type: object
                            manager:
                              type: string
                            operation:
                              type: string
                            subresource:
                              type: string
                            time:
                              format: date-time
                              type: string
                          type: object
                        type: array
                      name:
                        type: string
                      namespace:
                        type: string
                      ownerReferences:
                        items:
                          properties:
                            apiVersion:
                              type: string
                            blockOwnerDeletion:
                              type: boolean
                            controller:
                              type: boolean
                            kind:
                              type: string
                            name:
                              type: string
                            uid:
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          - uid
                          type: object
                        type: array
                      resourceVersion:
                        type: string
                      selfLink:
                        type: string
                      uid:
                        type: string
                    type: object
                type: object
              coordinatorSelection:
                description: The classes that may coordinate. A higher priority is picked first.
                items:
                  properties:
                    priority:
                      format: int64
                      type: integer
                    processClass:
                      type: string
                  type: object
                type: array
              dataCenter:
                description: >-
                  The `dcid` locality of every process. It cannot be changed once the database
                  has regions.
                type: string
              dataHall:
                description: The `data_hall` locality of every process.
                type: string
              databaseConfiguration:
                description: Replication, storage engine and role counts.
                properties:
                  commit_proxies:
                    description: The default is 2 once `grv_proxies` is set.
                    format: int32
                    type: integer
                  excluded_servers:
                    description: Has no effect.
                    items:
                      properties:
                        address:
                          type: string
                        locality:
                          type: string
                      type: object
                    maxItems: 1024
                    type: array
                  grv_proxies:
                    description: The default is 1 once `commit_proxies` is set.
                    format: int32
                    type: integer
                  log_routers:
                    description: With two usable regions, the default is the number of logs.
                    format: int32
                    type: integer
                  log_spill:
                    description: "How logs spill to disk: 1 by value, 2 by reference. If unset, it stays as the database has it."
                    format: int32
                    type: integer
                  log_version:
                    description: "The logs' format: 6, or 7 from FoundationDB 7.2. If unset, it stays as the database has it."
                    format: int32
                    type: integer
                  logs:
                    description: Transaction logs. The default is 3.
                    format: int32
                    type: integer
                  perpetual_storage_wiggle:
                    description: 1 has FoundationDB recreate its storage servers one after another, for ever.
                    format: int32
                    type: integer
                  perpetual_storage_wiggle_engine:
                    description: >-
                      The engine that the wiggle gives to the servers that it recreates, or `none`
                      for `storage_engine`.
                    type: string
                  perpetual_storage_wiggle_locality:
                    description: >-
                      Limits the wiggle to servers with a locality `key:value`, or with any of
                      several between semicolons. `0` ends that.
                    type: string
                  proxies:
                    description: >-
                      Proxies of both kinds together, unless either is counted by itself. The default
                      is 3.
                    format: int32
                    type: integer
                  redundancy_mode:
                    description: How many copies are kept. The default is `double`.
                    enum:
                    - single
                    - double
                    - triple
                    - three_data_hall
                    type: string
                  regions:
                    description: >-
                      At most two. Write the final layout in every site, and the operator finds the
                      steps to it.
                    items:
                      properties:
                        datacenters:
                          items:
                            properties:
                              id:
                                type: string
                              priority:
                                format: int64
                                type: integer
                              satellite:
                                format: int32
                                maximum: 1.0
                                minimum: 0.0
                                type: integer
                            type: object
                          type: array
                        satellite_logs:
                          format: int32
                          type: integer
                        satellite_redundancy_mode:
                          type: string
                      type: object
                    type: array
                  remote_logs:
                    description: With two usable regions, the default is the number of logs.
                    format: int32
                    type: integer
                  resolvers:
                    description: The default is 1.
                    format: int32
                    type: integer
                  storage:
                    description: The default number of storage pods.
                    format: int32
                    type: integer
                  storage_engine:
                    description: The default is `ssd-2`.
                    enum:
                    - ssd
                    - ssd-1
                    - ssd-2
                    - memory
                    - memory-1
                    - memory-2
                    - memory-radixtree-beta
                    - ssd-redwood-1
                    - ssd-redwood-1-experimental
                    - ssd-rocksdb-experimental
                    - ssd-rocksdb-v1
                    - ssd-sharded-rocksdb
                    - custom
                    type: string
                  storage_migration_type:
                    description: "How data moves to a new storage engine: `gradual`, which needs the wiggle, `aggressive` or `disabled`."
                    pattern: ^(|disabled|aggressive|gradual)$
                    type: string
                  usable_regions:
                    description: "How many regions hold the data: 1, the default, or 2."
                    format: int32
                    type: integer
                type: object
              deletionPolicy:
                description: >-
                  What deleting this resource does to the data. `Retain`, the default, keeps the
                  volumes and all that is needed to start on them again. `Delete` deletes the PVCs,
                  and each volume then follows its original reclaim policy.
                enum:
                - Retain
                - Delete
                type: string
              disruptionBudget:
                description: "`Managed`, the default, keeps a PodDisruptionBudget that follows the database's fault tolerance."
                enum:
                - Managed
                - None
                type: string
              failover:
                description: >-
                  Switches the active region, drops one, or forces a recovery. `kubectl fdb` has
                  a command for each.
                properties:
                  acceptDataLossIn:
                    description: >-
                      The same name as in `dropRegion`. If the database is down, forces it to recover
                      without the commits that only that region has.
                    maxLength: 63
                    type: string
                  acceptLostQuorum:
                    description: "With `acceptDataLossIn`, if most coordinators are gone too: this site's own become the only ones. Should the others still run, or return before the recovery is over, there are two databases."
                    type: boolean
                  activeRegion:
                    description: >-
                      The region to serve from, whatever the priorities say. It takes over once it
                      has caught up, and nothing is lost.
                    maxLength: 63
                    type: string
                  dropRegion:
                    description: The region whose copy to give up, once the other one serves.
                    maxLength: 63
                    type: string
                  revision:
                    description: Raise it with each change. A revision with no other field ends the override.
                    format: int64
                    minimum: 1.0
                    type: integer
                required:
                - revision
                type: object
              faultDomain:
                description: What counts as one zone.
                properties:
                  key:
                    description: >-
                      The node label whose value is a pod's zone. The default,
                      `kubernetes.io/hostname`, makes each node a zone; `foundationdb.org/none` makes each pod one, for
                      tests; `foundationdb.org/kubernetes-cluster` makes this whole site one.
                    type: string
                  value:
                    description: >-
                      The name of this site's zone, under the key
                      `foundationdb.org/kubernetes-cluster`.
                    type: string
                  valueFrom:
                    description: A pod field path, or `$VARIABLE`, that gives the zone in place of the label.
                    type: string
                  zoneCount:
                    description: >-
                      How many such sites share the process counts that are inferred. The default is
                      1, 3 or 5, by the redundancy.
                    format: int64
                    type: integer
                  zoneIndex:
                    description: This site's place among them, from 0. With a negative one, no count is inferred.
                    format: int64
                    type: integer
                type: object
              handOverRoles:
                description: >-
                  Moves a pod's transaction roles to other pods before it stops, so that commits
                  hardly pause. The default is true.
                type: boolean
              ignoreUpgradabilityChecks:
                description: Changes the version without checking the clients, or the image of a patch.
                type: boolean
              imageType:
                description: Has no effect.
                enum:
                - split
                - unified
                type: string
              labels:
                description: Labels for the objects that the operator makes.
                properties:
                  filterOnOwnerReference:
                    description: Has no effect.
                    type: boolean
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Put on every object. The default is `foundationdb.org/fdb-cluster-name`.
                    type: object
                  processClassLabels:
                    description: The keys that hold a member's class.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                  processGroupIDLabels:
                    description: The keys that hold a member's ID.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                  resourceLabels:
                    additionalProperties:
                      type: string
                    description: Also put on every object, with the same default.
                    type: object
                type: object
              lockOptions:
                description: The lock that lets one site at a time disrupt a database that several run.
                properties:
                  denyList:
                    description: Sites that may not take the lock, and that this one does not wait for.
                    items:
                      properties:
                        allow:
                          description: Lifts the bar. Removing the entry does not.
                          type: boolean
                        id:
                          description: The site's `processGroupIDPrefix`.
                          type: string
                      type: object
                    type: array
                  disableLocks:
                    description: Has no effect.
                    type: boolean
                  lockDurationMinutes:
                    description: The default is 10, and less than 3 counts as 3.
                    format: int64
                    type: integer
                  lockKeyPrefix:
                    description: What the lock's keys start with. Every site must have the same.
                    type: string
                type: object
              logGroup:
                description: The log group in trace files. The default is the cluster's name.
                type: string
              logServersPerPod:
                description: Processes in each log and transaction pod. The default is 1.
                format: int32
                type: integer
              mainContainer:
                description: The image and the TLS mode of the database container.
                properties:
                  enableLivenessProbe:
                    description: Has no effect.
                    type: boolean
                  enableReadinessProbe:
                    description: Has no effect.
                    type: boolean
                  enableTls:
                    description: >-
                      Whether the database uses TLS. Unset, a new cluster does and any other stays as
                      it is.
                    type: boolean
                  imageConfigs:
                    description: >-
                      Chooses the image. For each field, the first entry that applies to the version
                      and sets it wins.
                    items:
                      properties:
                        baseImage:
                          description: The repository. The default is `docker.io/foundationdb/fdb-kubernetes-monitor`.
                          maxLength: 200
                          type: string
                        tag:
                          description: The whole tag. The default is the version.
                          maxLength: 100
                          type: string
                        tagSuffix:
                          description: Goes after the version in the default tag.
                          maxLength: 50
                          type: string
                        version:
                          description: Limits this entry to one version.
                          maxLength: 20
                          type: string
                      type: object
                    maxItems: 100
                    type: array
                  peerVerificationRules:
                    description: >-
                      FoundationDB's rules for the certificates of peers and clients, such as
                      `S.O=Acme`.
                    maxLength: 10000
                    type: string
                type: object
              maxZonesWithUnavailablePods:
                description: "A roll never takes more than one zone. Any value forbids `deletionMode: All`, and 0 forbids rolls."
                format: int64
                type: integer
              minimumUptimeSecondsForBounce:
                description: >-
                  How long every process must have run before a restart for new options or a new
                  version. 600 counts as unset.
                format: int64
                minimum: 1.0
                type: integer
              partialConnectionString:
                description: Parts of a new database's first connection string. It has no effect afterwards.
                properties:
                  coordinators:
                    description: Has no effect.
                    items:
                      type: string
                    type: array
                  databaseName:
                    description: The description, of letters, digits and `_`. The default is the cluster's name.
                    type: string
                  generationID:
                    description: >-
                      The ID, of letters and digits. The default is random, and every change of
                      coordinators gives a random one.
                    type: string
                type: object
              processCounts:
                description: "Pods for each class: 0 infers the count and -1 means none."
                properties:
                  backup:
                    format: int32
                    type: integer
                  cluster_controller:
                    format: int32
                    type: integer
                  commit_proxy:
                    format: int32
                    type: integer
                  coordinator:
                    format: int32
                    type: integer
                  data_distributor:
                    format: int32
                    type: integer
                  fast_restore:
                    description: "Not supported yet: when it is set, the SpecApplied condition names it."
                    format: int32
                    type: integer
                  grv_proxy:
                    format: int32
                    type: integer
                  log:
                    description: The default is the number of logs, plus the zones that may fail.
                    format: int32
                    type: integer
                  master:
                    format: int32
                    type: integer
                  proxy:
                    format: int32
                    type: integer
                  ratekeeper:
                    format: int32
                    type: integer
                  resolution:
                    format: int32
                    type: integer
                  router:
                    format: int32
                    type: integer
                  stateless:
                    description: The default is one for each diskless role, plus the zones that may fail.
                    format: int32
                    type: integer
                  storage:
                    description: The default is 1, 3 or 5, for single, double or triple redundancy.
                    format: int32
                    type: integer
                  storage_cache:
                    description: "Not supported yet: when it is set, the SpecApplied condition names it."
                    format: int32
                    type: integer
                  test:
                    description: "Not supported yet: when it is set, the SpecApplied condition names it."
                    format: int32
                    type: integer
                  tester:
                    description: "Not supported yet: when it is set, the SpecApplied condition names it."
                    format: int32
                    type: integer
                  transaction:
                    format: int32
                    type: integer
                  unset:
                    format: int32
                    type: integer
                type: object
              processGroupIDPrefix:
                description: Goes before each member's ID. Changing it replaces the members.
                maxLength: 43
                pattern: ^[a-z0-9A-Z]([\-._a-z0-9A-Z])*[a-z0-9A-Z]$
                type: string
              processGroupsToRemove:
                description: Members to drain, delete and replace, by ID.
                items:
                  type: string
                maxItems: 500
                type: array
              processGroupsToRemoveWithoutExclusion:
                description: >-
                  Members to delete and replace without draining them. Data that only they hold
                  is lost.
                items:
                  type: string
                maxItems: 500
                type: array
              processes:
                additionalProperties:
                  properties:
                    customParameters:
                      description: >-
                        Further fdbserver options, as `name=value`. A value of `$NAME` is read from the
                        container's environment.
                      items:
                        maxLength: 100
                        type: string
                      maxItems: 100
                      type: array
                      x-kubernetes-validations:
                      - message: datadir is set by the operator
                        rule: self.all(p, !p.matches('^ *datadir *='))
                    podTemplate:
                      description: The base of each pod. The database container is named `foundationdb`.
                      properties:
                        metadata:
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              type: object
                            creationTimestamp:
                              format: date-time
                              type: string
                            deletionGracePeriodSeconds:
                              format: int64
                              type: integer
                            deletionTimestamp:
                              format: date-time
                              type: string
                            finalizers:
                              items:
                                type: string
                              type: array
                            generateName:
                              type: string
                            generation:
                              format: int64
                              type: integer
                            labels:
                              additionalProperties:
                                type: string
                              type: object
                            managedFields:
                              items:
                                properties:
                                  apiVersion:
                                    type: string
                                  fieldsType:
                                    type: string
                                  fieldsV1:
                                    type: object
                                  manager:
                                    type: string
                                  operation:
                                    type: string
                                  subresource:
                                    type: string
                                  time:
                                    format: date-time
                                    type: string
                                type: object
                              type: array
                            name:
                              type: string
                            namespace:
                              type: string
                            ownerReferences:
                              items:
                                properties:
                                  apiVersion:
                                    type: string
                                  blockOwnerDeletion:
                                    type: boolean
                                  controller:
                                    type: boolean
                                  kind:
                                    type: string
                                  name:
                                    type: string
                                  uid:
                                    type: string
                                required:
                                - apiVersion
                                - kind
                                - name
                                - uid
                                type: object
                              type: array
                            resourceVersion:
                              type: string
                            selfLink:
                              type: string
                            uid:
                              type: string
                          type: object
                        spec:
                          properties:
                            activeDeadlineSeconds:
                              format: int64
                              type: integer
                            affinity:
                              properties:
                                nodeAffinity:
                                  properties:
                                    preferredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          preference:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchFields:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                            type: object
                                          weight:
                                            format: int32
                                            type: integer
                                        required:
                                        - preference
                                        - weight
                                        type: object
                                      type: array
                                    requiredDuringSchedulingIgnoredDuringExecution:
                                      properties:
                                        nodeSelectorTerms:
                                          items:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchFields:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                            type: object
                                          type: array
                                      required:
                                      - nodeSelectorTerms
                                      type: object
                                  type: object
                                podAffinity:
                                  properties:
                                    preferredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          podAffinityTerm:
                                            properties:
                                              labelSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              matchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              mismatchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              namespaceSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              namespaces:
                                                items:
                                                  type: string
                                                type: array
                                              topologyKey:
                                                type: string
                                            required:
                                            - topologyKey
                                            type: object
                                          weight:
                                            format: int32
                                            type: integer
                                        required:
                                        - podAffinityTerm
                                        - weight
                                        type: object
                                      type: array
                                    requiredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          matchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          mismatchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          namespaceSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          namespaces:
                                            items:
                                              type: string
                                            type: array
                                          topologyKey:
                                            type: string
                                        required:
                                        - topologyKey
                                        type: object
                                      type: array
                                  type: object
                                podAntiAffinity:
                                  properties:
                                    preferredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          podAffinityTerm:
                                            properties:
                                              labelSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              matchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              mismatchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              namespaceSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              namespaces:
                                                items:
                                                  type: string
                                                type: array
                                              topologyKey:
                                                type: string
                                            required:
                                            - topologyKey
                                            type: object
                                          weight:
                                            format: int32
                                            type: integer
                                        required:
                                        - podAffinityTerm
                                        - weight
                                        type: object
                                      type: array
                                    requiredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          matchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          mismatchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          namespaceSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          namespaces:
                                            items:
                                              type: string
                                            type: array
                                          topologyKey:
                                            type: string
                                        required:
                                        - topologyKey
                                        type: object
                                      type: array
                                  type: object
                              type: object
                            automountServiceAccountToken:
                              type: boolean
                            containers:
                              items:
                                properties:
                                  args:
                                    items:
                                      type: string
                                    type: array
                                  command:
                                    items:
                                      type: string
                                    type: array
                                  env:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        value:
                                          type: string
                                        valueFrom:
                                          properties:
                                            configMapKeyRef:
                                              properties:
                                                key:
                                                  type: string
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                            fieldRef:
                                              properties:
                                                apiVersion:
                                                  type: string
                                                fieldPath:
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                            fileKeyRef:
                                              properties:
                                                key:
                                                  type: string
                                                optional:
                                                  type: boolean
                                                path:
                                                  type: string
                                                volumeName:
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              - volumeName
                                              type: object
                                            resourceFieldRef:
                                              properties:
                                                containerName:
                                                  type: string
                                                divisor:
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                            secretKeyRef:
                                              properties:
                                                key:
                                                  type: string
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                          type: object
                                      required:
                                      - name
                                      type: object
                                    type: array
                                  envFrom:
                                    items:
                                      properties:
                                        configMapRef:
                                          properties:
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          type: object
                                        prefix:
                                          type: string
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          type: object
                                      type: object
                                    type: array
                                  image:
                                    type: string
                                  imagePullPolicy:
                                    type: string
                                  lifecycle:
                                    properties:
                                      postStart:
                                        properties:
                                          exec:
                                            properties:
                                              command:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          httpGet:
                                            properties:
                                              host:
                                                type: string
                                              httpHeaders:
                                                items:
                                                  properties:
                                                    name:
                                                      type: string
                                                    value:
                                                      type: string
                                                  required:
                                                  - name
                                                  - value
                                                  type: object
                                                type: array
                                              path:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                              scheme:
                                                type: string
                                            required:
                                            - port
                                            type: object
                                          sleep:
                                            properties:
                                              seconds:
                                                format: int64
                                                type: integer
                                            required:
                                            - seconds
                                            type: object
                                          tcpSocket:
                                            properties:
                                              host:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                            required:
                                            - port
                                            type: object
                                        type: object
                                      preStop:
                                        properties:
                                          exec:
                                            properties:
                                              command:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          httpGet:
                                            properties:
                                              host:
                                                type: string
                                              httpHeaders:
                                                items:
                                                  properties:
                                                    name:
                                                      type: string
                                                    value:
                                                      type: string
                                                  required:
                                                  - name
                                                  - value
                                                  type: object
                                                type: array
                                              path:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                              scheme:
                                                type: string
                                            required:
                                            - port
                                            type: object
                                          sleep:
                                            properties:
                                              seconds:
                                                format: int64
                                                type: integer
                                            required:
                                            - seconds
                                            type: object
                                          tcpSocket:
                                            properties:
                                              host:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                            required:
                                            - port
                                            type: object
                                        type: object
                                      stopSignal:
                                        type: string
                                    type: object
                                  livenessProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  name:
                                    type: string
                                  ports:
                                    items:
                                      properties:
                                        containerPort:
                                          format: int32
                                          type: integer
                                        hostIP:
                                          type: string
                                        hostPort:
                                          format: int32
                                          type: integer
                                        name:
                                          type: string
                                        protocol:
                                          type: string
                                      required:
                                      - containerPort
                                      type: object
                                    type: array
                                  readinessProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  resizePolicy:
                                    items:
                                      properties:
                                        resourceName:
                                          type: string
                                        restartPolicy:
                                          type: string
                                      required:
                                      - resourceName
                                      - restartPolicy
                                      type: object
                                    type: array
                                  resources:
                                    properties:
                                      claims:
                                        items:
                                          properties:
                                            name:
                                              type: string
                                            request:
                                              type: string
                                          required:
                                          - name
                                          type: object
                                        type: array
                                      limits:
                                        additionalProperties:
                                          x-kubernetes-int-or-string: true
                                        type: object
                                      requests:
                                        additionalProperties:
                                          x-kubernetes-int-or-string: true
                                        type: object
                                    type: object
                                  restartPolicy:
                                    type: string
                                  restartPolicyRules:
                                    items:
                                      properties:
                                        action:
                                          type: string
                                        exitCodes:
                                          properties:
                                            operator:
                                              type: string
                                            values:
                                              items:
                                                format: int32
                                                type: integer
                                              type: array
                                          required:
                                          - operator
                                          type: object
                                      required:
                                      - action
                                      type: object
                                    type: array
                                  securityContext:
                                    properties:
                                      allowPrivilegeEscalation:
                                        type: boolean
                                      appArmorProfile:
                                        properties:
                                          localhostProfile:
                                            type: string
                                          type:
                                            type: string
                                        required:
                                        - type
                                        type: object
                                      capabilities:
                                        properties:
                                          add:
                                            items:
                                              type: string
                                            type: array
                                          drop:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      privileged:
                                        type: boolean
                                      procMount:
                                        type: string
                                      readOnlyRootFilesystem:
                                        type: boolean
                                      runAsGroup:
                                        format: int64
                                        type: integer
                                      runAsNonRoot:
                                        type: boolean
                                      runAsUser:
                                        format: int64
                                        type: integer
                                      seLinuxOptions:
                                        properties:
                                          level:
                                            type: string
                                          role:
                                            type: string
                                          type:
                                            type: string
                                          user:
                                            type: string
                                        type: object
                                      seccompProfile:
                                        properties:
                                          localhostProfile:
                                            type: string
                                          type:
                                            type: string
                                        required:
                                        - type
                                        type: object
                                      windowsOptions:
                                        properties:
                                          gmsaCredentialSpec:
                                            type: string
                                          gmsaCredentialSpecName:
                                            type: string
                                          hostProcess:
                                            type: boolean
                                          runAsUserName:
                                            type: string
                                        type: object
                                    type: object
                                  startupProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  stdin:
                                    type: boolean
                                  stdinOnce:
                                    type: boolean
                                  terminationMessagePath:
                                    type: string
                                  terminationMessagePolicy:
                                    type: string
                                  tty:
                                    type: boolean
                                  volumeDevices:
                                    items:
                                      properties:
                                        devicePath:
                                          type: string
                                        name:
                                          type: string
                                      required:
                                      - devicePath
                                      - name
                                      type: object
                                    type: array
                                  volumeMounts:
                                    items:
                                      properties:
                                        mountPath:
                                          type: string
                                        mountPropagation:
                                          type: string
                                        name:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        recursiveReadOnly:
                                          type: string
                                        subPath:
                                          type: string
                                        subPathExpr:
                                          type: string
                                      required:
                                      - mountPath
                                      - name
                                      type: object
                                    type: array
                                  workingDir:
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                            dnsConfig:
                              properties:
                                nameservers:
                                  items:
                                    type: string
                                  type: array
                                options:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    type: object
                                  type: array
                                searches:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            dnsPolicy:
                              type: string
                            enableServiceLinks:
                              type: boolean
                            ephemeralContainers:
                              items:
                                properties:
                                  args:
                                    items:
                                      type: string
                                    type: array
                                  command:
                                    items:
                                      type: string
                                    type: array
                                  env:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        value:
                                          type: string
                                        valueFrom:
                                          properties:
                                            configMapKeyRef:
                                              properties:
                                                key:
                                                  type: string
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                            fieldRef:
                                              properties:
                                                apiVersion:
                                                  type: string
                                                fieldPath:
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                            fileKeyRef:
                                              properties:
                                                key:
                                                  type: string
                                                optional:
                                                  type: boolean
                                                path:
                                                  type: string
                                                volumeName:
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              - volumeName
                                              type: object
                                            resourceFieldRef:
                                              properties:
                                                containerName:
                                                  type: string
                                                divisor:
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                            secretKeyRef:
                                              properties:
                                                key:
                                                  type: string
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                          type: object
                                      required:
                                      - name
                                      type: object
                                    type: array
                                  envFrom:
                                    items:
                                      properties:
                                        configMapRef:
                                          properties:
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          type: object
                                        prefix:
                                          type: string
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          type: object
                                      type: object
                                    type: array
                                  image:
                                    type: string
                                  imagePullPolicy:
                                    type: string
                                  lifecycle:
                                    properties:
                                      postStart:
                                        properties:
                                          exec:
                                            properties:
                                              command:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          httpGet:
                                            properties:
                                              host:
                                                type: string
                                              httpHeaders:
                                                items:
                                                  properties:
                                                    name:
                                                      type: string
                                                    value:
                                                      type: string
                                                  required:
                                                  - name
                                                  - value
                                                  type: object
                                                type: array
                                              path:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                              scheme:
                                                type: string
                                            required:
                                            - port
                                            type: object
                                          sleep:
                                            properties:
                                              seconds:
                                                format: int64
                                                type: integer
                                            required:
                                            - seconds
                                            type: object
                                          tcpSocket:
                                            properties:
                                              host:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                            required:
                                            - port
                                            type: object
                                        type: object
                                      preStop:
                                        properties:
                                          exec:
                                            properties:
                                              command:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          httpGet:
                                            properties:
                                              host:
                                                type: string
                                              httpHeaders:
                                                items:
                                                  properties:
                                                    name:
                                                      type: string
                                                    value:
                                                      type: string
                                                  required:
                                                  - name
                                                  - value
                                                  type: object
                                                type: array
                                              path:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                              scheme:
                                                type: string
                                            required:
                                            - port
                                            type: object
                                          sleep:
                                            properties:
                                              seconds:
                                                format: int64
                                                type: integer
                                            required:
                                            - seconds
                                            type: object
                                          tcpSocket:
                                            properties:
                                              host:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                            required:
                                            - port
                                            type: object
                                        type: object
                                      stopSignal:
                                        type: string
                                    type: object
                                  livenessProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  name:
                                    type: string
                                  ports:
                                    items:
                                      properties:
                                        containerPort:
                                          format: int32
                                          type: integer
                                        hostIP:
                                          type: string
                                        hostPort:
                                          format: int32
                                          type: integer
                                        name:
                                          type: string
                                        protocol:
                                          type: string
                                      required:
                                      - containerPort
                                      type: object
                                    type: array
                                  readinessProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  resizePolicy:
                                    items:
                                      properties:
                                        resourceName:
                                          type: string
                                        restartPolicy:
                                          type: string
                                      required:
                                      - resourceName
                                      - restartPolicy
                                      type: object
                                    type: array
                                  resources:
                                    properties:
                                      claims:
                                        items:
                                          properties:
                                            name:
                                              type: string
                                            request:
                                              type: string
                                          required:
                                          - name
                                          type: object
                                        type: array
                                      limits:
                                        additionalProperties:
                                          x-kubernetes-int-or-string: true
                                        type: object
                                      requests:
                                        additionalProperties:
                                          x-kubernetes-int-or-string: true
                                        type: object
                                    type: object
                                  restartPolicy:
                                    type: string
                                  restartPolicyRules:
                                    items:
                                      properties:
                                        action:
                                          type: string
                                        exitCodes:
                                          properties:
                                            operator:
                                              type: string
                                            values:
                                              items:
                                                format: int32
                                                type: integer
                                              type: array
                                          required:
                                          - operator
                                          type: object
                                      required:
                                      - action
                                      type: object
                                    type: array
                                  securityContext:
                                    properties:
                                      allowPrivilegeEscalation:
                                        type: boolean
                                      appArmorProfile:
                                        properties:
                                          localhostProfile:
                                            type: string
                                          type:
                                            type: string
                                        required:
                                        - type
                                        type: object
                                      capabilities:
                                        properties:
                                          add:
                                            items:
                                              type: string
                                            type: array
                                          drop:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      privileged:
                                        type: boolean
                                      procMount:
                                        type: string
                                      readOnlyRootFilesystem:
                                        type: boolean
                                      runAsGroup:
                                        format: int64
                                        type: integer
                                      runAsNonRoot:
                                        type: boolean
                                      runAsUser:
                                        format: int64
                                        type: integer
                                      seLinuxOptions:
                                        properties:
                                          level:
                                            type: string
                                          role:
                                            type: string
                                          type:
                                            type: string
                                          user:
                                            type: string
                                        type: object
                                      seccompProfile:
                                        properties:
                                          localhostProfile:
                                            type: string
                                          type:
                                            type: string
                                        required:
                                        - type
                                        type: object
                                      windowsOptions:
                                        properties:
                                          gmsaCredentialSpec:
                                            type: string
                                          gmsaCredentialSpecName:
                                            type: string
                                          hostProcess:
                                            type: boolean
                                          runAsUserName:
                                            type: string
                                        type: object
                                    type: object
                                  startupProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  stdin:
                                    type: boolean
                                  stdinOnce:
                                    type: boolean
                                  targetContainerName:
                                    type: string
                                  terminationMessagePath:
                                    type: string
                                  terminationMessagePolicy:
                                    type: string
                                  tty:
                                    type: boolean
                                  volumeDevices:
                                    items:
                                      properties:
                                        devicePath:
                                          type: string
                                        name:
                                          type: string
                                      required:
                                      - devicePath
                                      - name
                                      type: object
                                    type: array
                                  volumeMounts:
                                    items:
                                      properties:
                                        mountPath:
                                          type: string
                                        mountPropagation:
                                          type: string
                                        name:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        recursiveReadOnly:
                                          type: string
                                        subPath:
                                          type: string
                                        subPathExpr:
                                          type: string
                                      required:
                                      - mountPath
                                      - name
                                      type: object
                                    type: array
                                  workingDir:
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                            hostAliases:
                              items:
                                properties:
                                  hostnames:
                                    items:
                                      type: string
                                    type: array
                                  ip:
                                    type: string
                                required:
                                - ip
                                type: object
                              type: array
                            hostIPC:
                              type: boolean
                            hostNetwork:
                              type: boolean
                            hostPID:
                              type: boolean
                            hostUsers:
                              type: boolean
                            hostname:
                              type: string
                            hostnameOverride:
                              type: string
                            imagePullSecrets:
                              items:
                                properties:
                                  name:
                                    type: string
                                type: object
                              type: array
                            initContainers:
                              items:
                                properties:
                                  args:
                                    items:
                                      type: string
                                    type: array
                                  command:
                                    items:
                                      type: string
                                    type: array
                                  env:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        value:
                                          type: string
                                        valueFrom:
                                          properties:
                                            configMapKeyRef:
                                              properties:
                                                key:
                                                  type: string
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                            fieldRef:
                                              properties:
                                                apiVersion:
                                                  type: string
                                                fieldPath:
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                            fileKeyRef:
                                              properties:
                                                key:
                                                  type: string
                                                optional:
                                                  type: boolean
                                                path:
                                                  type: string
                                                volumeName:
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              - volumeName
                                              type: object
                                            resourceFieldRef:
                                              properties:
                                                containerName:
                                                  type: string
                                                divisor:
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                            secretKeyRef:
                                              properties:
                                                key:
                                                  type: string
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                          type: object
                                      required:
                                      - name
                                      type: object
                                    type: array
                                  envFrom:
                                    items:
                                      properties:
                                        configMapRef:
                                          properties:
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          type: object
                                        prefix:
                                          type: string
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          type: object
                                      type: object
                                    type: array
                                  image:
                                    type: string
                                  imagePullPolicy:
                                    type: string
                                  lifecycle:
                                    properties:
                                      postStart:
                                        properties:
                                          exec:
                                            properties:
                                              command:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          httpGet:
                                            properties:
                                              host:
                                                type: string
                                              httpHeaders:
                                                items:
                                                  properties:
                                                    name:
                                                      type: string
                                                    value:
                                                      type: string
                                                  required:
                                                  - name
                                                  - value
                                                  type: object
                                                type: array
                                              path:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                              scheme:
                                                type: string
                                            required:
                                            - port
                                            type: object
                                          sleep:
                                            properties:
                                              seconds:
                                                format: int64
                                                type: integer
                                            required:
                                            - seconds
                                            type: object
                                          tcpSocket:
                                            properties:
                                              host:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                            required:
                                            - port
                                            type: object
                                        type: object
                                      preStop:
                                        properties:
                                          exec:
                                            properties:
                                              command:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          httpGet:
                                            properties:
                                              host:
                                                type: string
                                              httpHeaders:
                                                items:
                                                  properties:
                                                    name:
                                                      type: string
                                                    value:
                                                      type: string
                                                  required:
                                                  - name
                                                  - value
                                                  type: object
                                                type: array
                                              path:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                              scheme:
                                                type: string
                                            required:
                                            - port
                                            type: object
                                          sleep:
                                            properties:
                                              seconds:
                                                format: int64
                                                type: integer
                                            required:
                                            - seconds
                                            type: object
                                          tcpSocket:
                                            properties:
                                              host:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                            required:
                                            - port
                                            type: object
                                        type: object
                                      stopSignal:
                                        type: string
                                    type: object
                                  livenessProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  name:
                                    type: string
                                  ports:
                                    items:
                                      properties:
                                        containerPort:
                                          format: int32
                                          type: integer
                                        hostIP:
                                          type: string
                                        hostPort:
                                          format: int32
                                          type: integer
                                        name:
                                          type: string
                                        protocol:
                                          type: string
                                      required:
                                      - containerPort
                                      type: object
                                    type: array
                                  readinessProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  resizePolicy:
                                    items:
                                      properties:
                                        resourceName:
                                          type: string
                                        restartPolicy:
                                          type: string
                                      required:
                                      - resourceName
                                      - restartPolicy
                                      type: object
                                    type: array
                                  resources:
                                    properties:
                                      claims:
                                        items:
                                          properties:
                                            name:
                                              type: string
                                            request:
                                              type: string
                                          required:
                                          - name
                                          type: object
                                        type: array
                                      limits:
                                        additionalProperties:
                                          x-kubernetes-int-or-string: true
                                        type: object
                                      requests:
                                        additionalProperties:
                                          x-kubernetes-int-or-string: true
                                        type: object
                                    type: object
                                  restartPolicy:
                                    type: string
                                  restartPolicyRules:
                                    items:
                                      properties:
                                        action:
                                          type: string
                                        exitCodes:
                                          properties:
                                            operator:
                                              type: string
                                            values:
                                              items:
                                                format: int32
                                                type: integer
                                              type: array
                                          required:
                                          - operator
                                          type: object
                                      required:
                                      - action
                                      type: object
                                    type: array
                                  securityContext:
                                    properties:
                                      allowPrivilegeEscalation:
                                        type: boolean
                                      appArmorProfile:
                                        properties:
                                          localhostProfile:
                                            type: string
                                          type:
                                            type: string
                                        required:
                                        - type
                                        type: object
                                      capabilities:
                                        properties:
                                          add:
                                            items:
                                              type: string
                                            type: array
                                          drop:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      privileged:
                                        type: boolean
                                      procMount:
                                        type: string
                                      readOnlyRootFilesystem:
                                        type: boolean
                                      runAsGroup:
                                        format: int64
                                        type: integer
                                      runAsNonRoot:
                                        type: boolean
                                      runAsUser:
                                        format: int64
                                        type: integer
                                      seLinuxOptions:
                                        properties:
                                          level:
                                            type: string
                                          role:
                                            type: string
                                          type:
                                            type: string
                                          user:
                                            type: string
                                        type: object
                                      seccompProfile:
                                        properties:
                                          localhostProfile:
                                            type: string
                                          type:
                                            type: string
                                        required:
                                        - type
                                        type: object
                                      windowsOptions:
                                        properties:
                                          gmsaCredentialSpec:
                                            type: string
                                          gmsaCredentialSpecName:
                                            type: string
                                          hostProcess:
                                            type: boolean
                                          runAsUserName:
                                            type: string
                                        type: object
                                    type: object
                                  startupProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  stdin:
                                    type: boolean
                                  stdinOnce:
                                    type: boolean
                                  terminationMessagePath:
                                    type: string
                                  terminationMessagePolicy:
                                    type: string
                                  tty:
                                    type: boolean
                                  volumeDevices:
                                    items:
                                      properties:
                                        devicePath:
                                          type: string
                                        name:
                                          type: string
                                      required:
                                      - devicePath
                                      - name
                                      type: object
                                    type: array
                                  volumeMounts:
                                    items:
                                      properties:
                                        mountPath:
                                          type: string
                                        mountPropagation:
                                          type: string
                                        name:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        recursiveReadOnly:
                                          type: string
                                        subPath:
                                          type: string
                                        subPathExpr:
                                          type: string
                                      required:
                                      - mountPath
                                      - name
                                      type: object
                                    type: array
                                  workingDir:
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                            nodeName:
                              type: string
                            nodeSelector:
                              additionalProperties:
                                type: string
                              type: object
                            os:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            overhead:
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                              type: object
                            preemptionPolicy:
                              type: string
                            priority:
                              format: int32
                              type: integer
                            priorityClassName:
                              type: string
                            readinessGates:
                              items:
                                properties:
                                  conditionType:
                                    type: string
                                required:
                                - conditionType
                                type: object
                              type: array
                            resourceClaims:
                              items:
                                properties:
                                  name:
                                    type: string
                                  resourceClaimName:
                                    type: string
                                  resourceClaimTemplateName:
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    x-kubernetes-int-or-string: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-int-or-string: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            runtimeClassName:
                              type: string
                            schedulerName:
                              type: string
                            schedulingGates:
                              items:
                                properties:
                                  name:
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                            securityContext:
                              properties:
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                fsGroup:
                                  format: int64
                                  type: integer
                                fsGroupChangePolicy:
                                  type: string
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxChangePolicy:
                                  type: string
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                supplementalGroups:
                                  items:
                                    format: int64
                                    type: integer
                                  type: array
                                supplementalGroupsPolicy:
                                  type: string
                                sysctls:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            serviceAccount:
                              type: string
                            serviceAccountName:
                              type: string
                            setHostnameAsFQDN:
                              type: boolean
                            shareProcessNamespace:
                              type: boolean
                            subdomain:
                              type: string
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            tolerations:
                              items:
                                properties:
                                  effect:
                                    type: string
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  tolerationSeconds:
                                    format: int64
                                    type: integer
                                  value:
                                    type: string
                                type: object
                              type: array
                            topologySpreadConstraints:
                              items:
                                properties:
                                  labelSelector:
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                  matchLabelKeys:
                                    items:
                                      type: string
                                    type: array
                                  maxSkew:
                                    format: int32
                                    type: integer
                                  minDomains:
                                    format: int32
                                    type: integer
                                  nodeAffinityPolicy:
                                    type: string
                                  nodeTaintsPolicy:
                                    type: string
                                  topologyKey:
                                    type: string
                                  whenUnsatisfiable:
                                    type: string
                                required:
                                - maxSkew
                                - topologyKey
                                - whenUnsatisfiable
                                type: object
                              type: array
                            volumes:
                              items:
                                properties:
                                  awsElasticBlockStore:
                                    properties:
                                      fsType:
                                        type: string
                                      partition:
                                        format: int32
                                        type: integer
                                      readOnly:
                                        type: boolean
                                      volumeID:
                                        type: string
                                    required:
                                    - volumeID
                                    type: object
                                  azureDisk:
                                    properties:
                                      cachingMode:
                                        type: string
                                      diskName:
                                        type: string
                                      diskURI:
                                        type: string
                                      fsType:
                                        type: string
                                      kind:
                                        type: string
                                      readOnly:
                                        type: boolean
                                    required:
                                    - diskName
                                    - diskURI
                                    type: object
                                  azureFile:
                                    properties:
                                      readOnly:
                                        type: boolean
                                      secretName:
                                        type: string
                                      shareName:
                                        type: string
                                    required:
                                    - secretName
                                    - shareName
                                    type: object
                                  cephfs:
                                    properties:
                                      monitors:
                                        items:
                                          type: string
                                        type: array
                                      path:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      secretFile:
                                        type: string
                                      secretRef:
                                        properties:
                                          name:
                                            type: string
                                        type: object
                                      user:
                                        type: string
                                    required:
                                    - monitors
                                    type: object
                                  cinder:
                                    properties:
                                      fsType:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      secretRef:
                                        properties:
                                          name:
                                            type: string
                                        type: object
                                      volumeID:
                                        type: string
                                    required:
                                    - volumeID
                                    type: object
                                  configMap:
                                    properties:
                                      defaultMode:
                                        format: int32
                                        type: integer
                                      items:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            mode:
                                              format: int32
                                              type: integer
                                            path:
                                              type: string
                                          required:
                                          - key
                                          - path
                                          type: object
                                        type: array
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    type: object
                                  csi:
                                    properties:
                                      driver:
                                        type: string
                                      fsType:
                                        type: string
                                      nodePublishSecretRef:
                                        properties:
                                          name:
                                            type: string
                                        type: object
                                      readOnly:
                                        type: boolean
                                      volumeAttributes:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    required:
                                    - driver
                                    type: object
                                  downwardAPI:
                                    properties:
                                      defaultMode:
                                        format: int32
                                        type: integer
                                      items:
                                        items:
                                          properties:
                                            fieldRef:
                                              properties:
                                                apiVersion:
                                                  type: string
                                                fieldPath:
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                            mode:
                                              format: int32
                                              type: integer
                                            path:
                                              type: string
                                            resourceFieldRef:
                                              properties:
                                                containerName:
                                                  type: string
                                                divisor:
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                          required:
                                          - path
                                          type: object
                                        type: array
                                    type: object
                                  emptyDir:
                                    properties:
                                      medium:
                                        type: string
                                      sizeLimit:
                                        x-kubernetes-int-or-string: true
                                    type: object
                                  ephemeral:
                                    properties:
                                      volumeClaimTemplate:
                                        properties:
                                          metadata:
                                            properties:
                                              annotations:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                              creationTimestamp:
                                                format: date-time
                                                type: string
                                              deletionGracePeriodSeconds:
                                                format: int64
                                                type: integer
                                              deletionTimestamp:
                                                format: date-time
                                                type: string
                                              finalizers:
                                                items:
                                                  type: string
                                                type: array
                                              generateName:
                                                type: string
                                              generation:
                                                format: int64
                                                type: integer
                                              labels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                              managedFields:
                                                items:
                                                  properties:
                                                    apiVersion:
                                                      type: string
                                                    fieldsType:
                                                      type: string
                                                    fieldsV1:
                                                      type: object
                                                    manager:
                                                      type: string
                                                    operation:
                                                      type: string
                                                    subresource:
                                                      type: string
                                                    time:
                                                      format: date-time
                                                      type: string
                                                  type: object
                                                type: array
                                              name:
                                                type: string
                                              namespace:
                                                type: string
                                              ownerReferences:
                                                items:
                                                  properties:
                                                    apiVersion:
                                                      type: string
                                                    blockOwnerDeletion:
                                                      type: boolean
                                                    controller:
                                                      type: boolean
                                                    kind:
                                                      type: string
                                                    name:
                                                      type: string
                                                    uid:
                                                      type: string
                                                  required:
                                                  - apiVersion
                                                  - kind
                                                  - name
                                                  - uid
                                                  type: object
                                                type: array
                                              resourceVersion:
                                                type: string
                                              selfLink:
                                                type: string
                                              uid:
                                                type: string
                                            type: object
                                          spec:
                                            properties:
                                              accessModes:
                                                items:
                                                  type: string
                                                type: array
                                              dataSource:
                                                properties:
                                                  apiGroup:
                                                    type: string
                                                  kind:
                                                    type: string
                                                  name:
                                                    type: string
                                                required:
                                                - kind
                                                - name
                                                type: object
                                              dataSourceRef:
                                                properties:
                                                  apiGroup:
                                                    type: string
                                                  kind:
                                                    type: string
                                                  name:
                                                    type: string
                                                  namespace:
                                                    type: string
                                                required:
                                                - kind
                                                - name
                                                type: object
                                              resources:
                                                properties:
                                                  limits:
                                                    additionalProperties:
                                                      x-kubernetes-int-or-string: true
                                                    type: object
                                                  requests:
                                                    additionalProperties:
                                                      x-kubernetes-int-or-string: true
                                                    type: object
                                                type: object
                                              selector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              storageClassName:
                                                type: string
                                              volumeAttributesClassName:
                                                type: string
                                              volumeMode:
                                                type: string
                                              volumeName:
                                                type: string
                                            type: object
                                        required:
                                        - spec
                                        type: object
                                    type: object
                                  fc:
                                    properties:
                                      fsType:
                                        type: string
                                      lun:
                                        format: int32
                                        type: integer
                                      readOnly:
                                        type: boolean
                                      targetWWNs:
                                        items:
                                          type: string
                                        type: array
                                      wwids:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  flexVolume:
                                    properties:
                                      driver:
                                        type: string
                                      fsType:
                                        type: string
                                      options:
                                        additionalProperties:
                                          type: string
                                        type: object
                                      readOnly:
                                        type: boolean
                                      secretRef:
                                        properties:
                                          name:
                                            type: string
                                        type: object
                                    required:
                                    - driver
                                    type: object
                                  flocker:
                                    properties:
                                      datasetName:
                                        type: string
                                      datasetUUID:
                                        type: string
                                    type: object
                                  gcePersistentDisk:
                                    properties:
                                      fsType:
                                        type: string
                                      partition:
                                        format: int32
                                        type: integer
                                      pdName:
                                        type: string
                                      readOnly:
                                        type: boolean
                                    required:
                                    - pdName
                                    type: object
                                  gitRepo:
                                    properties:
                                      directory:
                                        type: string
                                      repository:
                                        type: string
                                      revision:
                                        type: string
                                    required:
                                    - repository
                                    type: object
                                  glusterfs:
                                    properties:
                                      endpoints:
                                        type: string
                                      path:
                                        type: string
                                      readOnly:
                                        type: boolean
                                    required:
                                    - endpoints
                                    - path
                                    type: object
                                  hostPath:
                                    properties:
                                      path:
                                        type: string
                                      type:
                                        type: string
                                    required:
                                    - path
                                    type: object
                                  image:
                                    properties:
                                      pullPolicy:
                                        type: string
                                      reference:
                                        type: string
                                    type: object
                                  iscsi:
                                    properties:
                                      chapAuthDiscovery:
                                        type: boolean
                                      chapAuthSession:
                                        type: boolean
                                      fsType:
                                        type: string
                                      initiatorName:
                                        type: string
                                      iqn:
                                        type: string
                                      iscsiInterface:
                                        type: string
                                      lun:
                                        format: int32
                                        type: integer
                                      portals:
                                        items:
                                          type: string
                                        type: array
                                      readOnly:
                                        type: boolean
                                      secretRef:
                                        properties:
                                          name:
                                            type: string
                                        type: object
                                      targetPortal:
                                        type: string
                                    required:
                                    - iqn
                                    - lun
                                    - targetPortal
                                    type: object
                                  name:
                                    type: string
                                  nfs:
                                    properties:
                                      path:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      server:
                                        type: string
                                    required:
                                    - path
                                    - server
                                    type: object
                                  persistentVolumeClaim:
                                    properties:
                                      claimName:
                                        type: string
                                      readOnly:
                                        type: boolean
                                    required:
                                    - claimName
                                    type: object
                                  photonPersistentDisk:
                                    properties:
                                      fsType:
                                        type: string
                                      pdID:
                                        type: string
                                    required:
                                    - pdID
                                    type: object
                                  portworxVolume:
                                    properties:
                                      fsType:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      volumeID:
                                        type: string
                                    required:
                                    - volumeID
                                    type: object
                                  projected:
                                    properties:
                                      defaultMode:
                                        format: int32
                                        type: integer
                                      sources:
                                        items:
                                          properties:
                                            clusterTrustBundle:
                                              properties:
                                                labelSelector:
                                                  properties:
                                                    matchExpressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        required:
                                                        - key
                                                        - operator
                                                        type: object
                                                      type: array
                                                    matchLabels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                  type: object
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                                path:
                                                  type: string
                                                signerName:
                                                  type: string
                                              required:
                                              - path
                                              type: object
                                            configMap:
                                              properties:
                                                items:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      mode:
                                                        format: int32
                                                        type: integer
                                                      path:
                                                        type: string
                                                    required:
                                                    - key
                                                    - path
                                                    type: object
                                                  type: array
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              type: object
                                            downwardAPI:
                                              properties:
                                                items:
                                                  items:
                                                    properties:
                                                      fieldRef:
                                                        properties:
                                                          apiVersion:
                                                            type: string
                                                          fieldPath:
                                                            type: string
                                                        required:
                                                        - fieldPath
                                                        type: object
                                                      mode:
                                                        format: int32
                                                        type: integer
                                                      path:
                                                        type: string
                                                      resourceFieldRef:
                                                        properties:
                                                          containerName:
                                                            type: string
                                                          divisor:
                                                            x-kubernetes-int-or-string: true
                                                          resource:
                                                            type: string
                                                        required:
                                                        - resource
                                                        type: object
                                                    required:
                                                    - path
                                                    type: object
                                                  type: array
                                              type: object
                                            podCertificate:
                                              properties:
                                                certificateChainPath:
                                                  type: string
                                                credentialBundlePath:
                                                  type: string
                                                keyPath:
                                                  type: string
                                                keyType:
                                                  type: string
                                                maxExpirationSeconds:
                                                  format: int32
                                                  type: integer
                                                signerName:
                                                  type: string
                                                userAnnotations:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                              required:
                                              - keyType
                                              - signerName
                                              type: object
                                            secret:
                                              properties:
                                                items:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      mode:
                                                        format: int32
                                                        type: integer
                                                      path:
                                                        type: string
                                                    required:
                                                    - key
                                                    - path
                                                    type: object
                                                  type: array
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              type: object
                                            serviceAccountToken:
                                              properties:
                                                audience:
                                                  type: string
                                                expirationSeconds:
                                                  format: int64
                                                  type: integer
                                                path:
                                                  type: string
                                              required:
                                              - path
                                              type: object
                                          type: object
                                        type: array
                                    type: object
                                  quobyte:
                                    properties:
                                      group:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      registry:
                                        type: string
                                      tenant:
                                        type: string
                                      user:
                                        type: string
                                      volume:
                                        type: string
                                    required:
                                    - registry
                                    - volume
                                    type: object
                                  rbd:
                                    properties:
                                      fsType:
                                        type: string
                                      image:
                                        type: string
                                      keyring:
                                        type: string
                                      monitors:
                                        items:
                                          type: string
                                        type: array
                                      pool:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      secretRef:
                                        properties:
                                          name:
                                            type: string
                                        type: object
                                      user:
                                        type: string
                                    required:
                                    - image
                                    - monitors
                                    type: object
                                  scaleIO:
                                    properties:
                                      fsType:
                                        type: string
                                      gateway:
                                        type: string
                                      protectionDomain:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      secretRef:
                                        properties:
                                          name:
                                            type: string
                                        type: object
                                      sslEnabled:
                                        type: boolean
                                      storageMode:
                                        type: string
                                      storagePool:
                                        type: string
                                      system:
                                        type: string
                                      volumeName:
                                        type: string
                                    required:
                                    - gateway
                                    - secretRef
                                    - system
                                    type: object
                                  secret:
                                    properties:
                                      defaultMode:
                                        format: int32
                                        type: integer
                                      items:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            mode:
                                              format: int32
                                              type: integer
                                            path:
                                              type: string
                                          required:
                                          - key
                                          - path
                                          type: object
                                        type: array
                                      optional:
                                        type: boolean
                                      secretName:
                                        type: string
                                    type: object
                                  storageos:
                                    properties:
                                      fsType:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      secretRef:
                                        properties:
                                          name:
                                            type: string
                                        type: object
                                      volumeName:
                                        type: string
                                      volumeNamespace:
                                        type: string
                                    type: object
                                  vsphereVolume:
                                    properties:
                                      fsType:
                                        type: string
                                      storagePolicyID:
                                        type: string
                                      storagePolicyName:
                                        type: string
                                      volumePath:
                                        type: string
                                    required:
                                    - volumePath
                                    type: object
                                required:
                                - name
                                type: object
                              type: array
                            workloadRef:
                              properties:
                                name:
                                  type: string
                                podGroup:
                                  type: string
                                podGroupReplicaKey:
                                  type: string
                              required:
                              - name
                              - podGroup
                              type: object
                          required:
                          - containers
                          type: object
                      type: object
                    volumeClaimTemplate:
                      description: The base of each data volume's claim. The default is 128G, ReadWriteOnce.
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        metadata:
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              type: object
                            creationTimestamp:
                              format: date-time
                              type: string
                            deletionGracePeriodSeconds:
                              format: int64
                              type: integer
                            deletionTimestamp:
                              format: date-time
                              type: string
                            finalizers:
                              items:
                                type: string
                              type: array
                            generateName:
                              type: string
                            generation:
                              format: int64
                              type: integer
                            labels:
                              additionalProperties:
                                type: string
                              type: object
                            managedFields:
                              items:
                                properties:
                                  apiVersion:
                                    type: string
                                  fieldsType:
                                    type: string
                                  fieldsV1:
                                    type: object
                                  manager:
                                    type: string
                                  operation:
                                    type: string
                                  subresource:
                                    type: string
                                  time:
                                    format: date-time
                                    type: string
                                type: object
                              type: array
                            name:
                              type: string
                            namespace:
                              type: string
                            ownerReferences:
                              items:
                                properties:
                                  apiVersion:
                                    type: string
                                  blockOwnerDeletion:
                                    type: boolean
                                  controller:
                                    type: boolean
                                  kind:
                                    type: string
                                  name:
                                    type: string
                                  uid:
                                    type: string
                                required:
                                - apiVersion
                                - kind
                                - name
                                - uid
                                type: object
                              type: array
                            resourceVersion:
                              type: string
                            selfLink:
                              type: string
                            uid:
                              type: string
                          type: object
                        spec:
                          properties:
                            accessModes:
                              items:
                                type: string
                              type: array
                            dataSource:
                              properties:
                                apiGroup:
                                  type: string
                                kind:
                                  type: string
                                name:
                                  type: string
                              required:
                              - kind
                              - name
                              type: object
                            dataSourceRef:
                              properties:
                                apiGroup:
                                  type: string
                                kind:
                                  type: string
                                name:
                                  type: string
                                namespace:
                                  type: string
                              required:
                              - kind
                              - name
                              type: object
                            resources:
                              properties:
                                limits:
                                  additionalProperties:
                                    x-kubernetes-int-or-string: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-int-or-string: true
                                  type: object
                              type: object
                            selector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            storageClassName:
                              type: string
                            volumeAttributesClassName:
                              type: string
                            volumeMode:
                              type: string
                            volumeName:
                              type: string
                          type: object
                        status:
                          properties:
                            accessModes:
                              items:
                                type: string
                              type: array
                            allocatedResourceStatuses:
                              additionalProperties:
                                type: string
                              type: object
                            allocatedResources:
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                              type: object
                            capacity:
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                              type: object
                            conditions:
                              items:
                                properties:
                                  lastProbeTime:
                                    format: date-time
                                    type: string
                                  lastTransitionTime:
                                    format: date-time
                                    type: string
                                  message:
                                    type: string
                                  reason:
                                    type: string
                                  status:
                                    type: string
                                  type:
                                    type: string
                                required:
                                - status
                                - type
                                type: object
                              type: array
                            currentVolumeAttributesClassName:
                              type: string
                            modifyVolumeStatus:
                              properties:
                                status:
                                  type: string
                                targetVolumeAttributesClassName:
                                  type: string
                              required:
                              - status
                              type: object
                            phase:
                              type: string
                          type: object
                      type: object
                  type: object
                description: >-
                  Settings for each process class. A setting that a class lacks is taken whole
                  from `general`.
                maxProperties: 32
                type: object
              replaceInstancesWhenResourcesChange:
                description: >-
                  Replaces a member whose main container is to request more CPU or memory,
                  instead of recreating its pod.
                type: boolean
              restoreFrom:
                description: >-
                  Fills a new database from a backup, before applications get their Secrets. It
                  has no effect on one that exists.
                properties:
                  agentCount:
                    description: The default is 2.
                    format: int32
                    minimum: 1.0
                    type: integer
                  backupVersion:
                    description: >-
                      The database version to restore to. The default is the latest that the backup
                      has.
                    format: int64
                    type: integer
                  blobStoreConfiguration:
                    description: Where the backup is. Its `backupName` is the cluster's name unless set.
                    properties:
                      accountName:
                        description: >-
                          The store, as `[access key]@host[:port]`. The port is 443, or 80 with
                          `secure_connection=0`.
                        maxLength: 100
                        type: string
                      backupName:
                        description: The backup's name in the bucket. The default is this resource's name.
                        maxLength: 1024
                        type: string
                      bucket:
                        description: The default is `fdb-backups`.
                        maxLength: 63
                        minLength: 3
                        type: string
                      caSecretRef:
                        description: >-
                          The roots of the store's certificate. The default key is `ca.crt`. Without it,
                          the image's public roots are used.
                        properties:
                          key:
                            description: One of its keys.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: A Secret in this namespace.
                            maxLength: 253
                            minLength: 1
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                      credentialsSecretRef:
                        description: >-
                          A Secret with `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY` and perhaps
                          `AWS_SESSION_TOKEN`, or with FoundationDB's credentials file as `credentials`.
                        properties:
                          name:
                            description: A Secret in this namespace.
                            maxLength: 253
                            minLength: 1
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                      urlParameters:
                        description: >-
                          FoundationDB's options for the store, as `name=value`, such as
                          `region=eu-west-1`.
                        items:
                          maxLength: 1024
                          type: string
                        maxItems: 100
                        type: array
                    required:
                    - accountName
                    type: object
                  customParameters:
                    description: Further options of `backup_agent`, as `name=value`.
                    items:
                      type: string
                    type: array
                  encryptionKeyPath:
                    description: The same, from a file that the pod template mounts.
                    type: string
                  encryptionKeySecretRef:
                    description: The key that the backup was encrypted with.
                    properties:
                      key:
                        description: One of its keys.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: A Secret in this namespace.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  podTemplateSpec:
                    description: The base of the agents' pods.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  pointInTime:
                    description: In place of a version.
                    format: date-time
                    type: string
                required:
                - blobStoreConfiguration
                type: object
              routing:
                description: How processes are addressed.
                properties:
                  defineDNSLocalityFields:
                    description: Has no effect.
                    type: boolean
                  dnsDomain:
                    description: >-
                      The DNS suffix of this Kubernetes cluster. The default is that of the
                      operator's own pod.
                    maxLength: 253
                    minLength: 1
                    type: string
                  headlessService:
                    description: Has no effect.
                    type: boolean
                  podIPFamily:
                    description: Which address of a dual-stack pod the processes use. It cannot be changed later.
                    format: int32
                    type: integer
                    x-kubernetes-validations:
                    - message: must be 4 or 6
                      rule: self in [0, 4, 6]
                  publicIPSource:
                    description: "`pod`, the default, or `service` for a Service for each member. Changing it replaces the members."
                    type: string
                  useDNSInClusterFile:
                    description: Names coordinators by DNS, the default, and not by IP address.
                    type: boolean
                type: object
              seedConnectionString:
                description: >-
                  Makes a new cluster join this database in place of creating one. It is read
                  once, and needs processGroupIDPrefix.
                type: string
              sidecarContainer:
                description: Has no effect.
                properties:
                  enableLivenessProbe:
                    type: boolean
                  enableReadinessProbe:
                    type: boolean
                  enableTls:
                    description: >-
                      Whether the database uses TLS. Unset, a new cluster does and any other stays as
                      it is.
                    type: boolean
                  imageConfigs:
                    description: >-
                      Chooses the image. For each field, the first entry that applies to the version
                      and sets it wins.
                    items:
                      properties:
                        baseImage:
                          description: The repository. The default is `docker.io/foundationdb/fdb-kubernetes-monitor`.
                          maxLength: 200
                          type: string
                        tag:
                          description: The whole tag. The default is the version.
                          maxLength: 100
                          type: string
                        tagSuffix:
                          description: Goes after the version in the default tag.
                          maxLength: 50
                          type: string
                        version:
                          description: Limits this entry to one version.
                          maxLength: 20
                          type: string
                      type: object
                    maxItems: 100
                    type: array
                  peerVerificationRules:
                    description: >-
                      FoundationDB's rules for the certificates of peers and clients, such as
                      `S.O=Acme`.
                    maxLength: 10000
                    type: string
                type: object
              sidecarVariables:
                description: >-
                  Variables of the template's sidecar or init container that the main container
                  gets too.
                items:
                  type: string
                type: array
              skip:
                description: Makes the operator leave this cluster alone.
                type: boolean
              startup:
                description: How processes are started.
                properties:
                  lateAfterSeconds:
                    description: >-
                      How long a member may keep the others waiting once most have reported. The
                      default is 10.
                    format: int32
                    maximum: 3600.0
                    minimum: 1.0
                    type: integer
                type: object
              stopped:
                description: >-
                  Stops every process and deletes the pods. The volumes stay, and clearing it
                  starts the processes again.
                type: boolean
              storageServersPerPod:
                description: Processes in each storage pod. The default is 1.
                format: int32
                type: integer
              tls:
                description: >-
                  Where certificates come from. Without it, a new cluster gets mutual TLS under a
                  CA of its own.
                properties:
                  backupSecretRef:
                    description: >-
                      A Secret with the `tls.crt` and `tls.key` that backups and restores connect
                      with. It has no effect while the operator's CA or cert-manager issues the cluster's
                      certificates, and with them one for backups.
                    properties:
                      name:
                        description: A Secret in this namespace.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  caBundleRef:
                    description: Further roots to trust. With it, the source need not have a `ca.crt`.
                    properties:
                      key:
                        description: The default is `ca.crt`.
                        type: string
                      kind:
                        description: Secret or ConfigMap.
                        enum:
                        - Secret
                        - ConfigMap
                        type: string
                      name:
                        description: Its name, in the cluster's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  certManager:
                    description: Has cert-manager issue the certificates.
                    properties:
                      issuerRef:
                        description: The issuer, as in a cert-manager Certificate.
                        properties:
                          group:
                            description: The default is `cert-manager.io`.
                            type: string
                          kind:
                            description: "`Issuer` (the default), `ClusterIssuer`, or an external issuer's kind."
                            type: string
                          name:
                            description: The issuer's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                    required:
                    - issuerRef
                    type: object
                  certificate:
                    description: What the operator or cert-manager puts in the certificates.
                    properties:
                      commonName:
                        description: The common name of the servers' certificate. The default is `<cluster>-server`.
                        maxLength: 64
                        minLength: 1
                        type: string
                      duration:
                        description: How long a certificate lasts. The default is 8760h.
                        minLength: 2
                        pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$
                        type: string
                      privateKey:
                        description: The kind of key. The default is ECDSA on P-256.
                        properties:
                          algorithm:
                            description: The default is ECDSA.
                            enum:
                            - ECDSA
                            - RSA
                            - Ed25519
                            type: string
                          size:
                            description: >-
                              256 (the default), 384 or 521 for ECDSA; 2048 (the default), 3072 or 4096 for
                              RSA.
                            format: int32
                            type: integer
                        type: object
                      renewBefore:
                        description: How long before its end it is renewed. The default is a third of its life.
                        minLength: 2
                        pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$
                        type: string
                      subject:
                        description: The rest of the subject, for servers and applications alike.
                        properties:
                          countries:
                            description: C.
                            items:
                              type: string
                            type: array
                          localities:
                            description: L.
                            items:
                              type: string
                            type: array
                          organizationalUnits:
                            description: OU.
                            items:
                              type: string
                            type: array
                          organizations:
                            description: O.
                            items:
                              type: string
                            type: array
                          provinces:
                            description: ST.
                            items:
                              type: string
                            type: array
                        type: object
                    type: object
                  clients:
                    description: >-
                      Applications that each get a certificate and a Secret of their own. With the
                      operator's CA, removing one revokes its certificates.
                    items:
                      properties:
                        commonName:
                          description: Its certificate's common name.
                          maxLength: 64
                          minLength: 1
                          type: string
                        name:
                          description: Names the application. It is also its certificate's common name, by default.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        namespace:
                          description: >-
                            Where its Secret goes. Another namespace must name this cluster in its
                            annotation `foundationdb.org/accept-client-secrets-from`.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        secretName:
                          description: The default is `<cluster>-client-<name>`.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 100
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  gracePeriod:
                    description: >-
                      How long applications get to pick up a new root before the servers use it, and
                      again to pick up their new certificate before the old root is dropped. The
                      default is 24h, as FoundationDB clients reread files every 12h.
                    minLength: 2
                    pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$
                    type: string
                  passwordSecretRef:
                    description: The password of an encrypted key in `secretRef`.
                    properties:
                      key:
                        description: The default is `password`.
                        type: string
                      name:
                        description: A Secret in the cluster's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  secretRef:
                    description: >-
                      Takes the servers' certificate from your own Secret. Nothing can then be issued
                      to applications.
                    properties:
                      keys:
                        description: Its keys, if they are not the usual ones.
                        properties:
                          ca:
                            description: The default is `ca.crt`.
                            type: string
                          certificate:
                            description: The default is `tls.crt`.
                            type: string
                          privateKey:
                            description: The default is `tls.key`.
                            type: string
                        type: object
                      name:
                        description: A Secret in the cluster's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: choose secretRef or certManager, not both
                  rule: "!(has(self.secretRef) && has(self.certManager))"
                - message: passwordSecretRef needs secretRef
                  rule: "!has(self.passwordSecretRef) || has(self.secretRef)"
              trustedCAs:
                description: Further PEM roots that every process trusts.
                items:
                  type: string
                type: array
              useExplicitListenAddress:
                description: Has no effect.
                type: boolean
              version:
                description: The FoundationDB version, such as 7.3.79.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: must look like 7.3.79
                  rule: self.matches('^[0-9]+\\.[0-9]+\\.[0-9]+(-rc[0-9]+)?$')
                - message: must be 7.1.0 or later
                  rule: "!self.matches('^([0-6]\\\\.|7\\\\.0\\\\.)')"
            required:
            - version
            type: object
          status:
            description: What the operator last saw.
            properties:
              agentVersion:
                description: The version of the agent that new pods get.
                type: string
              conditions:
                description: Ready, Available, TLSReady, Progressing, Degraded and SpecApplied.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              configured:
                description: Whether the database has been created.
                type: boolean
              connectionString:
                description: The content of the cluster file, once the database has been created.
                type: string
              databaseConfiguration:
                description: The configuration that the database reports.
                properties:
                  commit_proxies:
                    description: The default is 2 once `grv_proxies` is set.
                    format: int32
                    type: integer
                  excluded_servers:
                    items:
                      properties:
                        address:
                          type: string
                        locality:
                          type: string
                      type: object
                    maxItems: 1024
                    type: array
                  grv_proxies:
                    description: The default is 1 once `commit_proxies` is set.
                    format: int32
                    type: integer
                  log_routers:
                    description: With two usable regions, the default is the number of logs.
                    format: int32
                    type: integer
                  log_spill:
                    description: "How logs spill to disk: 1 by value, 2 by reference. If unset, it stays as the database has it."
                    format: int32
                    type: integer
                  log_version:
                    description: "The logs' format: 6, or 7 from FoundationDB 7.2. If unset, it stays as the database has it."
                    format: int32
                    type: integer
                  logs:
                    description: Transaction logs. The default is 3.
                    format: int32
                    type: integer
                  perpetual_storage_wiggle:
                    description: 1 has FoundationDB recreate its storage servers one after another, for ever.
                    format: int32
                    type: integer
                  perpetual_storage_wiggle_engine:
                    description: >-
                      The engine that the wiggle gives to the servers that it recreates, or `none`
                      for `storage_engine`.
                    type: string
                  perpetual_storage_wiggle_locality:
                    description: >-
                      Limits the wiggle to servers with a locality `key:value`, or with any of
                      several between semicolons. `0` ends that.
                    type: string
                  proxies:
                    description: >-
                      Proxies of both kinds together, unless either is counted by itself. The default
                      is 3.
                    format: int32
                    type: integer
                  redundancy_mode:
                    description: How many copies are kept. The default is `double`.
                    enum:
                    - single
                    - double
                    - triple
                    - three_data_hall
                    type: string
                  regions:
                    description: >-
                      At most two. Write the final layout in every site, and the operator finds the
                      steps to it.
                    items:
                      properties:
                        datacenters:
                          items:
                            properties:
                              id:
                                type: string
                              priority:
                                format: int64
                                type: integer
                              satellite:
                                format: int32
                                maximum: 1.0
                                minimum: 0.0
                                type: integer
                            type: object
                          type: array
                        satellite_logs:
                          format: int32
                          type: integer
                        satellite_redundancy_mode:
                          type: string
                      type: object
                    type: array
                  remote_logs:
                    description: With two usable regions, the default is the number of logs.
                    format: int32
                    type: integer
                  resolvers:
                    description: The default is 1.
                    format: int32
                    type: integer
                  storage:
                    description: The default number of storage pods.
                    format: int32
                    type: integer
                  storage_engine:
                    description: The default is `ssd-2`.
                    enum:
                    - ssd
                    - ssd-1
                    - ssd-2
                    - memory
                    - memory-1
                    - memory-2
                    - memory-radixtree-beta
                    - ssd-redwood-1
                    - ssd-redwood-1-experimental
                    - ssd-rocksdb-experimental
                    - ssd-rocksdb-v1
                    - ssd-sharded-rocksdb
                    - custom
                    type: string
                  storage_migration_type:
                    description: "How data moves to a new storage engine: `gradual`, which needs the wiggle, `aggressive` or `disabled`."
                    pattern: ^(|disabled|aggressive|gradual)$
                    type: string
                  usable_regions:
                    description: "How many regions hold the data: 1, the default, or 2."
                    format: int32
                    type: integer
                type: object
              desiredProcessGroups:
                format: int64
                type: integer
              disruptionBudgets:
                description: >-
                  The PodDisruptionBudgets that decide on evictions while the database can spare
                  a zone.
                items:
                  type: string
                type: array
              failover:
                description: The failover that is in force, from whichever site.
                properties:
                  acceptDataLossIn:
                    description: >-
                      The same name as in `dropRegion`. If the database is down, forces it to recover
                      without the commits that only that region has.
                    maxLength: 63
                    type: string
                  acceptLostQuorum:
                    description: "With `acceptDataLossIn`, if most coordinators are gone too: this site's own become the only ones. Should the others still run, or return before the recovery is over, there are two databases."
                    type: boolean
                  activeRegion:
                    description: >-
                      The region to serve from, whatever the priorities say. It takes over once it
                      has caught up, and nothing is lost.
                    maxLength: 63
                    type: string
                  dropRegion:
                    description: The region whose copy to give up, once the other one serves.
                    maxLength: 63
                    type: string
                  revision:
                    description: Raise it with each change. A revision with no other field ends the override.
                    format: int64
                    minimum: 1.0
                    type: integer
                required:
                - revision
                type: object
              generations:
                description: "`reconciled` is the last generation that was Ready."
                properties:
                  hasExtraListeners:
                    format: int64
                    type: integer
                  hasPendingRemoval:
                    format: int64
                    type: integer
                  hasUnhealthyProcess:
                    format: int64
                    type: integer
                  missingDatabaseStatus:
                    format: int64
                    type: integer
                  needsBounce:
                    format: int64
                    type: integer
                  needsConfigurationChange:
                    format: int64
                    type: integer
                  needsCoordinatorChange:
                    format: int64
                    type: integer
                  needsGrow:
                    format: int64
                    type: integer
                  needsLockConfigurationChanges:
                    format: int64
                    type: integer
                  needsMonitorConfUpdate:
                    format: int64
                    type: integer
                  needsPodDeletion:
                    format: int64
                    type: integer
                  needsServiceUpdate:
                    format: int64
                    type: integer
                  needsShrink:
                    format: int64
                    type: integer
                  reconciled:
                    format: int64
                    type: integer
                type: object
              hasIncorrectConfigMap:
                type: boolean
              hasIncorrectServiceConfig:
                type: boolean
              hasListenIPsForAllPods:
                type: boolean
              health:
                description: The database's own word on its health.
                properties:
                  available:
                    type: boolean
                  dataMovementPriority:
                    format: int64
                    type: integer
                  dataState:
                    description: "Why data is being moved: `Healthy`, `Draining`, `Healing`, `MissingData` or `Unknown`."
                    type: string
                  faultTolerance:
                    description: How many zones could fail now with no loss of data or availability.
                    format: int64
                    type: integer
                  fullReplication:
                    description: >-
                      FoundationDB's own verdict. It stays true for a minute after a storage server
                      is lost, so go by `faultTolerance`.
                    type: boolean
                  healthy:
                    description: FoundationDB's own verdict, which lags in the same way.
                    type: boolean
                type: object
              imageTypes:
                items:
                  type: string
                type: array
              locks:
                properties:
                  lockDenyList:
                    items:
                      type: string
                    type: array
                type: object
              logServersPerDisk:
                items:
                  format: int64
                  type: integer
                type: array
              maintenanceModeInfo:
                properties:
                  processGroups:
                    items:
                      type: string
                    type: array
                  startTimestamp:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                  zoneID:
                    type: string
                type: object
              members:
                description: Ready members and desired members, such as `5/6`.
                type: string
              needsNewCoordinators:
                type: boolean
              observedGeneration:
                description: The generation of the spec that this status is about.
                format: int64
                type: integer
              olderAgents:
                description: >-
                  How many pods have an older agent. The annotation
                  `foundationdb.org/update-agents` rolls them.
                format: int64
                type: integer
              problems:
                description: Everything that is wrong, errors first.
                items:
                  properties:
                    field:
                      description: The path of a fault in the manifest.
                      type: string
                    file:
                      description: A Secret's key, or a path in a container.
                      type: string
                    help:
                      description: What to do.
                      type: string
                    message:
                      description: What is wrong.
                      type: string
                    object:
                      description: The object at fault, as `Kind/name`.
                      type: string
                    reason:
                      description: Why it failed, in one word.
                      type: string
                    severity:
                      description: "`error` blocks Ready; `warning` does not."
                      type: string
                    since:
                      description: When it began.
                      format: date-time
                      type: string
                    step:
                      description: What the operator was doing.
                      type: string
                    variable:
                      description: The environment variable at fault, or that names the file.
                      type: string
                  required:
                  - message
                  - reason
                  - severity
                  - step
                  type: object
                type: array
              processGroups:
                description: Each member.
                items:
                  properties:
                    addresses:
                      description: Its pod's IP address.
                      items:
                        type: string
                      type: array
                    exclusionSkipped:
                      description: Whether it goes without being drained.
                      type: boolean
                    exclusionTimestamp:
                      description: When the database confirmed that it can go.
                      format: date-time
                      type: string
                    faultDomain:
                      description: Its zone.
                      type: string
                    lastExit:
                      description: How and when one of them last ended.
                      type: string
                    processClass:
                      type: string
                    processGroupConditions:
                      description: "`MissingProcesses` and `NodeTaintDetected`, each with the Unix time at which it began."
                      items:
                        properties:
                          timestamp:
                            format: int64
                            type: integer
                          type:
                            type: string
                        type: object
                      type: array
                    processGroupID:
                      description: Such as `storage-3`.
                      type: string
                    ready:
                      description: Whether its processes run and the database lists them.
                      type: boolean
                    removalCause:
                      description: Why it is being removed.
                      type: string
                    removalTimestamp:
                      description: When it was marked for removal.
                      format: date-time
                      type: string
                    restarts:
                      description: How often its processes have restarted in this container.
                      format: int64
                      type: integer
                    startedAt:
                      description: When its processes were last released.
                      format: date-time
                      type: string
                    startsLast:
                      description: Why it starts after the others, until it has run for 30 s.
                      enum:
                      - Late
                      - FailedStart
                      type: string
                    tlsSerial:
                      description: The serial of the certificate that its processes serve.
                      type: string
                  type: object
                type: array
              reconciledProcessGroups:
                format: int64
                type: integer
              regions:
                description: The database's regions, as last seen.
                items:
                  properties:
                    atRisk:
                      description: "What the database would lose with this region alone: `Nothing`, the latest `Commits`, or `Everything`."
                      enum:
                      - Nothing
                      - Commits
                      - Everything
                      type: string
                    behindSince:
                      description: Since when it has not been known to be within 5 s of the active region.
                      format: date-time
                      type: string
                    dataCenter:
                      description: Its main data centre.
                      type: string
                    hasCopy:
                      description: Whether it has been given all of the data.
                      type: boolean
                    ifLost:
                      description: The same in words.
                      type: string
                    priority:
                      format: int64
                      type: integer
                    state:
                      description: "`Active`, `Standby`, `Copying`, `Away`, or `Unused` if it holds no data."
                      enum:
                      - Active
                      - Standby
                      - Copying
                      - Away
                      - Unused
                      type: string
                  required:
                  - atRisk
                  - dataCenter
                  - hasCopy
                  - ifLost
                  - priority
                  - state
                  type: object
                type: array
              requiredAddresses:
                description: The listeners that processes have.
                properties:
                  nonTLS:
                    type: boolean
                  tls:
                    type: boolean
                type: object
              runningVersion:
                description: The version that most processes run.
                type: string
              sites:
                description: The resources that run the database, as last seen.
                items:
                  properties:
                    coordinators:
                      description: How many of those are coordinators.
                      format: int64
                      type: integer
                    dataCenter:
                      type: string
                    name:
                      description: Its `processGroupIDPrefix`.
                      type: string
                    processes:
                      description: How many of its processes the database lists.
                      format: int64
                      type: integer
                    state:
                      description: "`This`; `Agrees` or `Differs` on the database's configuration; `Official` if the official operator has started its processes; `Unknown` until it has left a note; `Away`; or `Barred` by `lockOptions.denyList`."
                      enum:
                      - This
                      - Agrees
                      - Differs
                      - Official
                      - Unknown
                      - Away
                      - Barred
                      type: string
                  required:
                  - coordinators
                  - name
                  - processes
                  - state
                  type: object
                type: array
              startup:
                description: The start that is under way.
                properties:
                  lateAt:
                    description: When those that have not reported go to the back of the queue.
                    format: date-time
                    type: string
                  started:
                    description: How many have been.
                    format: int64
                    type: integer
                  waiting:
                    description: The members that have not been started.
                    items:
                      type: string
                    type: array
                required:
                - started
                - waiting
                type: object
              storageServersPerDisk:
                items:
                  format: int64
                  type: integer
                type: array
              tls:
                description: The TLS mode and the certificate in use.
                properties:
                  clients:
                    description: The certificates of applications and backups.
                    items:
                      properties:
                        expires:
                          description: The earliest expiry in its chain.
                          format: date-time
                          type: string
                        secret:
                          description: As `namespace/name`.
                          type: string
                        serial:
                          description: Its certificate's serial.
                          type: string
                      required:
                      - secret
                      - serial
                      type: object
                    type: array
                  expires:
                    description: The earliest expiry in that certificate's chain.
                    format: date-time
                    type: string
                  keyFingerprints:
                    description: SHA-256 of the public keys that this cluster's processes and applications hold.
                    items:
                      type: string
                    type: array
                  lastStepTime:
                    description: >-
                      When that rotation last took a step. An application that started later has its
                      files.
                    format: date-time
                    type: string
                  mode:
                    description: "`Mutual`, `Off`, or `Both` during a change between them."
                    type: string
                  podClient:
                    description: Which key the operator shows to this cluster's agents.
                    type: string
                  refused:
                    description: The clients that were turned away in the last two minutes, by cause.
                    items:
                      properties:
                        cause:
                          description: "`UnknownCa`, `Expired`, `NoCertificate`, `PeerRule`, `DistrustsServers`, `NoTls` or `BadCertificate`."
                          type: string
                        clients:
                          description: Up to five of them, each with its pod if that is known.
                          items:
                            type: string
                          type: array
                        count:
                          description: At least this many addresses were turned away.
                          format: int64
                          type: integer
                        lastUpdateTime:
                          description: When this entry last changed.
                          format: date-time
                          type: string
                      required:
                      - cause
                      - clients
                      - count
                      type: object
                    type: array
                  rotation:
                    description: "The step of a rotation that is under way or next: `TrustBoth`, `RenewLeaf`, `SwapLeaves` or `DropOldRoots`."
                    type: string
                  serial:
                    description: The serial of the certificate that processes are given.
                    type: string
                  source:
                    description: "`Operator`, `CertManager`, `Secret` or `HandWired`."
                    type: string
                required:
                - mode
                type: object
              waitingFor:
                description: What the operator is waiting for.
                items:
                  properties:
                    message:
                      description: For what, in full.
                      type: string
                    reason:
                      description: For what, in one word.
                      type: string
                    since:
                      description: When it began.
                      format: date-time
                      type: string
                    step:
                      description: The step that waits.
                      type: string
                  required:
                  - message
                  - reason
                  - step
                  type: object
                type: array
            type: object
        required:
        - spec
        title: FoundationDBCluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
