# What one site's names mean. Every key is optional; see docs/submitting.md.
image: busybox

# With a shared volume, jobs start in the submitter's folder and write their output files there.
# volumes:
#   - path: /home
#     source: {nfs: {server: files.example.org, path: /export/home}}

queues:
  batch: default
  all.q: default
parallelEnvironments:
  smp: oneHost
  mpi: 16
memoryResources:
  ram: slot
resources:
  matlab: license.matlab
features:
  bigmem: TARGET.TotalMemory >= 512 * 1024
copyEnvironment: [PROJECT_*]
