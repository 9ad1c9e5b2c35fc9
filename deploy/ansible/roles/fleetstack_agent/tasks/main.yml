- name: Check the variables
  ansible.builtin.assert:
    that:
      - fleetstack_server | length > 0
      - fleetstack_token_file | length > 0
      - fleetstack_settings is not string and fleetstack_settings is not mapping
    fail_msg: Set fleetstack_server and fleetstack_token_file. fleetstack_settings is a list of lines.
    quiet: true

- name: Copy the package
  ansible.builtin.copy:
    src: "{{ fleetstack_package_file }}"
    dest: /var/cache/fleetstack-agent.deb
    mode: "0644"
  when: fleetstack_package_file | length > 0
  register: fleetstack_copied

- name: Install the package
  ansible.builtin.apt:
    deb: "{{ '/var/cache/fleetstack-agent.deb' if fleetstack_package_file else omit }}"
    name: "{{ omit if fleetstack_package_file else 'fleetstack-agent' }}"
    install_recommends: false
  when: not (ansible_check_mode and fleetstack_copied is changed)

# Before enrolling, so that the rules to redact by hold from the first crash.
- name: Write the settings
  ansible.builtin.blockinfile:
    path: /etc/fleetstack/agent.conf
    block: "{{ (['# fleetstack_settings'] + fleetstack_settings) | join('\n') }}"
    create: true
    mode: "0600"
    validate: fleetstack-agent --check-config --config %s
  register: fleetstack_configured

- name: Enrol the host
  ansible.builtin.command:
    argv: [fleetstack-agent, enrol, --server, "{{ fleetstack_server }}", --token-file, "-"]
    stdin: "{{ lookup('ansible.builtin.file', fleetstack_token_file) }}"
  register: fleetstack_enrolled
  changed_when: fleetstack_enrolled.stdout | default('') is search('(?m)^(Wrote|Set|Enabled|Started|Restarted) ')
  # The token must not be logged, and that hides a failure too. The next task shows it.
  no_log: true
  failed_when: false

- name: Say why enrolling failed
  ansible.builtin.fail:
    msg: "{{ fleetstack_enrolled.stderr | default(fleetstack_enrolled.msg, true) }}"
  when: not ansible_check_mode and fleetstack_enrolled.rc | default(1) != 0

- name: Have a running agent read its new settings
  ansible.builtin.systemd:
    name: fleetstack-agent
    state: reloaded
  when: fleetstack_configured is changed and 'running already' in fleetstack_enrolled.stdout | default('')
