# ansible-playbook -i INVENTORY deploy/ansible/agents.yml -e @settings.yml
- name: Enrol hosts in fleetstack
  hosts: all
  become: true
  gather_facts: false
  roles:
    - fleetstack_agent
