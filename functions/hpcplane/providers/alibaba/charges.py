"""What both of Alibaba Cloud's back ends are billed for while no job runs."""

from hpcplane.engine.footprint import Charges

CHARGES: Charges = {
    "alibaba_nat_gateway": "NAT gateway",
    "alibaba_address": "elastic IP address",
    "alibaba_file_system": "NAS file system, by what it holds",
}
