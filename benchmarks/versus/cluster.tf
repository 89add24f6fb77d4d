# The resources that hpcplane makes for events/create-cluster.json, with no dependency added.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "endpoint" { type = string }
variable "queues" { type = set(string) }

provider "aws" {
  region                      = "us-east-1"
  access_key                  = "test"
  secret_key                  = "test"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true

  endpoints {
    batch = var.endpoint
    ec2   = var.endpoint
    efs   = var.endpoint
    iam   = var.endpoint
    sts   = var.endpoint
  }

  default_tags {
    tags = { team = "genomics", cost-center = "4711" }
  }
}

locals {
  subnets = { us-east-1a = "10.20.0.0/20", us-east-1b = "10.20.16.0/20" }
}

resource "aws_vpc" "main" {
  cidr_block           = "10.20.0.0/16"
  enable_dns_hostnames = true
  tags                 = { Name = "vpc" }
}

resource "aws_subnet" "nodes" {
  for_each          = local.subnets
  vpc_id            = aws_vpc.main.id
  availability_zone = each.key
  cidr_block        = each.value
  tags              = { Name = each.key }
}

resource "aws_subnet" "nat" {
  vpc_id            = aws_vpc.main.id
  availability_zone = "us-east-1a"
  cidr_block        = "10.20.255.240/28"
  tags              = { Name = "nat" }
}

resource "aws_internet_gateway" "main" {
  vpc_id = aws_vpc.main.id
  tags   = { Name = "internet" }
}

resource "aws_eip" "nat" {
  domain = "vpc"
  tags   = { Name = "nat" }
}

resource "aws_nat_gateway" "main" {
  subnet_id     = aws_subnet.nat.id
  allocation_id = aws_eip.nat.id
  tags          = { Name = "nat" }
  # EC2 fails a NAT gateway whose VPC has no internet gateway yet.
  depends_on = [aws_internet_gateway.main]
}

resource "aws_route_table" "nat" {
  vpc_id = aws_vpc.main.id
  tags   = { Name = "nat" }

  route {
    cidr_block = "0.0.0.0/0"
    gateway_id = aws_internet_gateway.main.id
  }
}

resource "aws_route_table_association" "nat" {
  route_table_id = aws_route_table.nat.id
  subnet_id      = aws_subnet.nat.id
}

resource "aws_route_table" "nodes" {
  vpc_id = aws_vpc.main.id
  tags   = { Name = "nodes" }

  route {
    cidr_block     = "0.0.0.0/0"
    nat_gateway_id = aws_nat_gateway.main.id
  }
}

resource "aws_route_table_association" "nodes" {
  for_each       = aws_subnet.nodes
  route_table_id = aws_route_table.nodes.id
  subnet_id      = each.value.id
}

resource "aws_vpc_endpoint" "s3" {
  vpc_id          = aws_vpc.main.id
  service_name    = "com.amazonaws.us-east-1.s3"
  route_table_ids = [aws_route_table.nodes.id]
  tags            = { Name = "s3" }
}

resource "aws_security_group" "nodes" {
  name   = "nodes"
  vpc_id = aws_vpc.main.id
  tags   = { Name = "nodes" }

  ingress {
    protocol  = "-1"
    from_port = 0
    to_port   = 0
    self      = true
  }

  egress {
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    self        = true
    cidr_blocks = ["0.0.0.0/0"]
  }
}

resource "aws_security_group" "storage" {
  name   = "storage"
  vpc_id = aws_vpc.main.id
  tags   = { Name = "storage" }

  ingress {
    protocol        = "tcp"
    from_port       = 2049
    to_port         = 2049
    security_groups = [aws_security_group.nodes.id]
  }
}

resource "aws_efs_file_system" "shared" {
  creation_token  = "shared"
  encrypted       = true
  throughput_mode = "elastic"
  tags            = { Name = "shared" }
}

resource "aws_efs_mount_target" "shared" {
  for_each        = aws_subnet.nodes
  file_system_id  = aws_efs_file_system.shared.id
  subnet_id       = each.value.id
  security_groups = [aws_security_group.storage.id]
}

resource "aws_iam_role" "node" {
  name = "node"
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }
    ]
  })
}

resource "aws_iam_role_policy" "node" {
  name = "node"
  role = aws_iam_role.node.id
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = ["ecs:Poll", "logs:PutLogEvents"], Resource = "*" }]
  })
}

resource "aws_iam_instance_profile" "node" {
  name = "node"
  role = aws_iam_role.node.name
}

resource "aws_launch_template" "queue" {
  for_each                             = var.queues
  name                                 = "queue-${each.key}"
  instance_initiated_shutdown_behavior = "terminate"
  tags                                 = { Name = each.key }

  user_data = base64encode(<<-MIME
    MIME-Version: 1.0
    Content-Type: multipart/mixed; boundary="PART"

    --PART
    Content-Type: text/x-shellscript; charset="us-ascii"

    #!/bin/sh
    mount -t efs -o tls ${aws_efs_file_system.shared.id}:/home /home

    --PART--
    MIME
  )

  block_device_mappings {
    device_name = "/dev/xvda"

    ebs {
      encrypted             = true
      delete_on_termination = true
      volume_type           = "gp3"
    }
  }

  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 2
  }
}

resource "aws_batch_compute_environment" "queue" {
  for_each = var.queues
  name     = each.key
  type     = "MANAGED"
  tags     = { Name = each.key }

  compute_resources {
    type                = "EC2"
    allocation_strategy = "BEST_FIT_PROGRESSIVE"
    instance_role       = aws_iam_instance_profile.node.arn
    instance_type       = ["c5.4xlarge"]
    min_vcpus           = 0
    max_vcpus           = 256
    subnets             = [for subnet in aws_subnet.nodes : subnet.id]
    security_group_ids  = [aws_security_group.nodes.id]

    ec2_configuration {
      image_type = "ECS_AL2023"
    }

    launch_template {
      launch_template_id = aws_launch_template.queue[each.key].id
      version            = "1"
    }
  }
}

resource "aws_batch_scheduling_policy" "queue" {
  for_each = var.queues
  name     = each.key
  tags     = { Name = each.key }

  fair_share_policy {
    share_decay_seconds = 3600
    compute_reservation = 50

    share_distribution {
      share_identifier = "biology"
      weight_factor    = 1
    }

    share_distribution {
      share_identifier = "physics"
      weight_factor    = 0.5
    }
  }
}

resource "aws_batch_job_queue" "queue" {
  for_each              = var.queues
  name                  = each.key
  state                 = "ENABLED"
  priority              = 1
  scheduling_policy_arn = aws_batch_scheduling_policy.queue[each.key].arn
  tags                  = { Name = each.key }

  compute_environment_order {
    order               = 1
    compute_environment = aws_batch_compute_environment.queue[each.key].arn
  }
}
