"""What nodes are made from, whichever scheduler starts them.

A back end describes a node with `Node.compute(spec, queue)` or `Node.login(spec)`. Then:

In `choose`, where each may raise RefusedError and each result is a model of `aws.stored`
    look_up_instance_types(aws, names)         what EC2 says of types and families
    choose_hardware(aws, node, types)          checks hyper-threading, EFA, scratch and the
                                               reservation
    choose_image(aws, node, architecture, default_parameter=)
                                               the node's image, else that of an SSM parameter
    rank_zones(offers)                         the zones that a new network should prefer
    allowed_zones(queue, path, network, hardware), choose_zones(queue, path, allowed, offers)
                                               the queue's zones; one with rdma
    check_addresses(queue, path, network, zones, hardware, nodes)
                                               refuses if that many nodes do not fit its subnets
    choose_boundary(aws)                       the permissions boundary of every role
    check_sizes(blueprint)                     errors for user data or policies that are too long

In `blueprint`
    identity_resources(design, actions, statements=, path=)
                                               the node role at ROLE, its profile at PROFILE. It
                                               may read the spec's scripts and use Session Manager
    queue_subnets(network, queue, zones)       a queue's subnets; one with rdma
    interconnect_parts(design, network, queue, hardware)
                                               a queue's security groups and placement group
    user_data(node, storage.sources, agent=, files=, commands=, environment=)
                                               `network_environment(design)`, pre_install, disks,
                                               mounts, `Command`s, applications and post_install,
                                               in that order, before the systemd `agent` may start
    template_properties(node, hardware, root_device=, user_data=, instance_tags=, ...)
                                               the properties of a `LaunchTemplate` but for `tags`.
                                               Pin its VERSION. Nodes have no key pair

A back end lists `KINDS` among its own. The offline rules are in `model.backends.aws.nodes`.
"""

from hpcplane.engine.kind import Kind
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.iam.instance_profile import InstanceProfile
from hpcplane.providers.aws.iam.role import Role
from hpcplane.providers.aws.nodes.boot import Command, File, user_data
from hpcplane.providers.aws.nodes.hardware import choose_hardware, keep_architecture
from hpcplane.providers.aws.nodes.identity import (
    PROFILE,
    choose_boundary,
    identity_outputs,
    identity_resources,
)
from hpcplane.providers.aws.nodes.images import choose_image
from hpcplane.providers.aws.nodes.instance_types import InstanceType, look_up_instance_types
from hpcplane.providers.aws.nodes.interconnect import interconnect_parts
from hpcplane.providers.aws.nodes.launch_template import VERSION, LaunchTemplate
from hpcplane.providers.aws.nodes.node import Node
from hpcplane.providers.aws.nodes.placement_group import PlacementGroup
from hpcplane.providers.aws.nodes.proxy import network_environment
from hpcplane.providers.aws.nodes.sizes import check_sizes, check_user_data
from hpcplane.providers.aws.nodes.subnets import (
    allowed_zones,
    check_addresses,
    choose_zones,
    queue_subnets,
    rank_zones,
)
from hpcplane.providers.aws.nodes.template import template_properties

__all__ = [
    "KINDS",
    "PROFILE",
    "VERSION",
    "Command",
    "File",
    "InstanceType",
    "LaunchTemplate",
    "Node",
    "allowed_zones",
    "check_addresses",
    "check_sizes",
    "check_user_data",
    "choose_boundary",
    "choose_hardware",
    "choose_image",
    "choose_zones",
    "identity_outputs",
    "identity_resources",
    "interconnect_parts",
    "keep_architecture",
    "look_up_instance_types",
    "network_environment",
    "queue_subnets",
    "rank_zones",
    "template_properties",
    "user_data",
]

KINDS: list[Kind[Aws]] = [Role(), InstanceProfile(), LaunchTemplate(), PlacementGroup()]
