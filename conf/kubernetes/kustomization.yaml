# ZooKeeper, graph servers and one training job. Set the image and the settings here, and then:
#   kubectl create secret generic pontis-storage \
#       --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=... --from-literal=AWS_REGION=...
#   kubectl apply --kustomize conf/kubernetes
# For a store other than Amazon's, add AWS_ENDPOINT_URL to the Secret.
# A store cannot hold updates: import a graph that gets some with --update_log kafka://HOST:PORT/TOPIC.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - zookeeper.yaml
  - graph-servers.yaml
  - training.yaml
  # To serve the model once it is trained, make the Secret that this file names, and take the mark off.
  # - predictor.yaml
# To train on GPUs, build the image with --build-arg SETUP=--cuda, and take the mark off the next line.
# patches: [{path: training-gpu.yaml}]
images:
  - name: pontis # built from conf/Dockerfile
    newName: pontis
    newTag: 0.1.0
configMapGenerator:
  - name: pontis
    literals:
      - DATA_DIR=s3://pontis/graph
      - MODEL_DIR=s3://pontis/model
      - ZK_ADDR=pontis-zookeeper:2181
      - ZK_PATH=/pontis
# Under one name, so that a new MODEL_DIR does not restart the graph servers.
generatorOptions: {disableNameSuffixHash: true}
