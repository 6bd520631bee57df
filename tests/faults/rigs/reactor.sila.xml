<?xml version="1.0" encoding="utf-8"?>
<Feature SiLA2Version="1.0" FeatureVersion="1.0" Originator="org.example" Category="tests"
         xmlns="http://www.sila-standard.org">
  <Identifier>Reactor</Identifier>
  <DisplayName>Reactor</DisplayName>
  <Description>A simulated instrument.</Description>
  <Command>
    <Identifier>Run</Identifier><DisplayName>Run</DisplayName><Description>Takes a while.</Description>
    <Observable>Yes</Observable>
    <Parameter>
      <Identifier>Sample</Identifier><DisplayName>Sample</DisplayName><Description>Its id.</Description>
      <DataType><Basic>String</Basic></DataType>
    </Parameter>
    <Parameter>
      <Identifier>Loading</Identifier><DisplayName>Loading</DisplayName><Description>In wt%.</Description>
      <DataType><Basic>Real</Basic></DataType>
    </Parameter>
    <Parameter>
      <Identifier>Temperature</Identifier><DisplayName>Temperature</DisplayName><Description>Whole degrees.</Description>
      <DataType>
        <Constrained>
          <DataType><Basic>Integer</Basic></DataType>
          <Constraints><MaximalInclusive>500</MaximalInclusive></Constraints>
        </Constrained>
      </DataType>
    </Parameter>
    <Response>
      <Identifier>Remark</Identifier><DisplayName>Remark</DisplayName><Description>On the run.</Description>
      <DataType><Basic>String</Basic></DataType>
    </Response>
    <Response>
      <Identifier>Yield</Identifier><DisplayName>Yield</DisplayName><Description>In per cent.</Description>
      <DataType><Basic>Real</Basic></DataType>
    </Response>
    <DefinedExecutionErrors><Identifier>Sintered</Identifier><Identifier>NoGas</Identifier></DefinedExecutionErrors>
  </Command>
  <Command>
    <Identifier>Mix</Identifier><DisplayName>Mix</DisplayName><Description>Answers at once.</Description>
    <Observable>No</Observable>
    <Parameter>
      <Identifier>Metals</Identifier><DisplayName>Metals</DisplayName><Description>Those present.</Description>
      <DataType><List><DataType><Structure>
        <Element>
          <Identifier>Symbol</Identifier><DisplayName>Symbol</DisplayName><Description>Of the metal.</Description>
          <DataType><Basic>String</Basic></DataType>
        </Element>
        <Element>
          <Identifier>Share</Identifier><DisplayName>Share</DisplayName><Description>In per cent.</Description>
          <DataType><Basic>Integer</Basic></DataType>
        </Element>
      </Structure></DataType></List></DataType>
    </Parameter>
    <Parameter>
      <Identifier>Nickel</Identifier><DisplayName>Nickel</DisplayName><Description>In per cent.</Description>
      <DataType><Basic>Real</Basic></DataType>
    </Parameter>
    <Parameter>
      <Identifier>Stir</Identifier><DisplayName>Stir</DisplayName><Description>Whether to.</Description>
      <DataType><Basic>Boolean</Basic></DataType>
    </Parameter>
    <Response>
      <Identifier>Yields</Identifier><DisplayName>Yields</DisplayName><Description>One an injection.</Description>
      <DataType><List><DataType><Basic>Real</Basic></DataType></List></DataType>
    </Response>
  </Command>
  <DefinedExecutionError>
    <Identifier>Sintered</Identifier><DisplayName>Sintered</DisplayName><Description>It melted.</Description>
  </DefinedExecutionError>
  <DefinedExecutionError>
    <Identifier>NoGas</Identifier><DisplayName>No Gas</DisplayName><Description>The cylinder is empty.</Description>
  </DefinedExecutionError>
</Feature>
