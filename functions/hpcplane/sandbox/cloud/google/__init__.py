"""A stand-in for Google Cloud: Cluster Director and the services around it.

Each API is served below `/<its host>/`. Sources: [sdk] the Python SDKs' models, [api] Google's
discovery documents, [docs] its guides, [gcloud] its command line, [tf] its Terraform provider.
"""
