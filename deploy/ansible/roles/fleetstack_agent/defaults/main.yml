# The aggregator, as in tls+tcp://ops.example.com:7411.
fleetstack_server: ""
# An agent's token file on the control machine. It may be encrypted with ansible-vault.
fleetstack_token_file: ""
# The agent's .deb on the control machine. Without it, the package comes from the host's apt sources.
fleetstack_package_file: ""
# Further lines of /etc/fleetstack/agent.conf, such as "label = zone=eu-1".
fleetstack_settings: []
